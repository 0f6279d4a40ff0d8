# Installed from the zip, a git clone or the Debian package, it runs the README's example.
use strict;
use warnings FATAL => 'all';

use Cdc::Docs qw(page_ok);
use Cdc::Installation qw(extension_version);
use Cdc::Shell qw(on_path run_in write_file git_repository);
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils;
use Test::More;

my $version = extension_version();
my $meta = decode_json(slurp_file('META.json'));

is($meta->{version}, $version, 'META.json has the version of the control file');
is($meta->{provides}{cdc_apply}{version}, $version, 'twice');
like(slurp_file('dbt/dbt_project.yml'), qr/^version: "\Q$version\E"$/m, 'so has the dbt package');
is(join(' ', grep { !$meta->{$_} } qw(name abstract maintainer license meta-spec)),
	'', 'META.json has what PGXN requires');

sub readme_ok
{
	my ($postgres, $readme, $label) = @_;

	ok(-f $postgres->directory('--pkglibdir') . '/cdc_apply.so', "$label installs the library");
	ok($postgres->run(sub { page_ok($readme, "$label: README.md") }), "$label has an example");
	return;
}

sub missing
{
	my @programs = @_;
	return join ', ', grep { !on_path($_) } @programs;
}

my $unpacked;

SKIP:
{
	skip 'there is no ' . missing(qw(git unzip)), 1 if missing(qw(git unzip));

	my $from_git = Cdc::Installation->new;
	my $clone = "$from_git->{work}/clone";
	ok(!-e $from_git->directory('--sharedir') . '/extension/cdc_apply.control',
		'a private PostgreSQL starts without the extension');
	run_in('.', qw(git clone -q), git_repository("$from_git->{work}/cdc_apply.git"), $clone);
	$from_git->make_install($clone);
	readme_ok($from_git, "$clone/README.md", 'the clone');

	my $from_zip = Cdc::Installation->new;
	write_file("$clone/.env", 'private');
	run_in($clone, qw(make dist));
	run_in($from_zip->{work}, qw(unzip -q), "$clone/cdc_apply-$version.zip");
	$unpacked = "$from_zip->{work}/cdc_apply-$version";
	ok(-f "$unpacked/$_", "the zip has $_")
	  for qw(META.json LICENSE dbt/dbt_project.yml),
	  @{ $meta->{provides}{cdc_apply} }{qw(file docfile)};
	is(run_in($unpacked, qw(find . -name *.[od] -o -name *.so -o -name .env -o -name .git)),
		'', 'and no build products or stray files');
	$from_zip->make_install($unpacked);
	readme_ok($from_zip, "$unpacked/README.md", 'the zip');
}

SKIP:
{
	my ($major) = ($ENV{PG_CONFIG} // '') =~ m{\A/usr/lib/postgresql/(\d+)/};
	skip "this is not Debian's PostgreSQL", 1 unless $major;
	skip 'there is no dpkg-dev', 1 unless $unpacked && on_path('dpkg-shlibdeps');

	my $package = "postgresql-$major-cdc-apply";
	my $from_deb = Cdc::Installation->new;
	run_in($unpacked, qw(make deb COPT=-O0));
	my ($deb) = glob "$unpacked/${package}_$version-1_*.deb";

	my $depends = run_in('.', qw(dpkg-deb --field), $deb, 'Depends');
	my $library = $from_deb->directory('--pkglibdir') . '/cdc_apply.so';
	like($depends, qr/\bpostgresql-$major\b/, 'the Debian package depends on its server');
	unlike(
		run_in('.', qw(dpkg-deb --contents), $deb),
		qr{^(?!\S+ root/root )|^.{5}w}m,
		'only root may change its files');

	# Its dependencies are not in this root, but on the system.
	run_in('.', qw(dpkg --force-not-root --force-depends --force-bad-path --log=/dev/null),
		"--root=$from_deb->{root}", '--install', $deb);
	for my $name (run_in('.', qw(objdump -p), $library) =~ /NEEDED\s+(libcurl|librdkafka)/g)
	{
		like($depends, qr/\b$name\d/, "and on $name, which it links");
	}
	readme_ok($from_deb, "$from_deb->{root}/usr/share/doc/$package/README.md",
		'the Debian package');
}

done_testing();
