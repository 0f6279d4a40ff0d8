# Running other programs, for the tests of packages.
package Cdc::Shell;

use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use Exporter qw(import);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use File::Spec;
use IPC::Run;

our @EXPORT_OK = qw(on_path try_in run_in write_file git_repository);

sub on_path
{
	my ($program) = @_;
	return scalar grep { -x "$_/$program" && !-d _ } File::Spec->path;
}

# Returns whether the command succeeded, and what it printed.
sub try_in
{
	my ($directory, @command) = @_;
	my $output = '';
	my $succeeded =
	  IPC::Run::run([ 'env', '-C', $directory, @command ], '<', \undef, '>&', \$output);
	return ($succeeded, $output);
}

sub run_in
{
	my ($directory, @command) = @_;
	my ($succeeded, $output) = try_in($directory, @command);
	die "@command failed:\n$output" unless $succeeded;
	return $output;
}

sub write_file
{
	my ($path, $text) = @_;
	make_path(dirname($path));
	open my $file, '>', $path or die "$path: $!";
	print {$file} $text;
	close $file or die "$path: $!";
	return;
}

# Commits the files under test, which may have no repository, and returns the URL.
sub git_repository
{
	my ($directory) = @_;
	my @git = ('git', "--git-dir=$directory", '--work-tree=' . getcwd());

	run_in('.', qw(git init -q --bare), $directory);
	run_in('.', @git, qw(add -A));
	run_in('.', @git, qw(-c user.name=test -c user.email=test@example.com commit -qm Test));
	run_in('.', @git, qw(tag release));
	return "file://$directory";
}

1;
