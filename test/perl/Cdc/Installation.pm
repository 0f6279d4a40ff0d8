# A private PostgreSQL that lacks the extension until a test installs it.
package Cdc::Installation;

use strict;
use warnings FATAL => 'all';

use Cdc::Shell qw(run_in);
use Cwd qw(abs_path);
use Exporter qw(import);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(extension_version);

sub extension_version
{
	return (slurp_file('cdc_apply.control') =~ /^default_version = '(.*)'/m)[0];
}

# "work" is a directory for the test's use, and "root" stands for /.
sub new
{
	my ($class) = @_;

	# Short, since a copy of conda's programs has only so much room for its path.
	my $work = abs_path(PostgreSQL::Test::Utils::tempdir_short());
	chomp(my $bindir = run_in('.', 'test/scripts/copy-postgres', $work));
	return bless { work => $work, root => "$work/install", bindir => $bindir }, $class;
}

sub make_install
{
	my ($self, $source, @arguments) = @_;
	return run_in($source, qw(make -s -j2 install COPT=-O0), "DESTDIR=$self->{root}", @arguments);
}

# Calls the function with this installation first on PATH.
sub run
{
	my ($self, $function) = @_;
	local $ENV{PATH} = "$self->{bindir}:$ENV{PATH}";
	return $function->();
}

# What its pg_config says to an option such as --sharedir.
sub directory
{
	my ($self, $option) = @_;
	return run_in('.', "$self->{bindir}/pg_config", $option) =~ s/\n\z//r;
}

1;
