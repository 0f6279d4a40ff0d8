# An HTTP server on the loopback interface, which records the requests it gets.
#
# A callback makes each reply from the request; by default the request's JSON body
# is the reply.  A reply may have:
#
#   status, headers, body   by default 200 and nothing else
#   hex                     the body, as hexadecimal digits
#   echo                    the request's head is the body
#   gate                    wait until open_gate is called with this name
#   hang_up                 close the connection instead
#   endless                 a body that never ends
#   until_attempt           from this attempt on, reply plainly
package Cdc::Receiver;

use strict;
use warnings FATAL => 'all';

use IO::Socket::INET;
use JSON::PP;
use POSIX ();
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

my $json = JSON::PP->new->ascii->allow_nonref;
my @running;

sub start
{
	my ($class, $callback) = @_;
	my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 512)
	  or die "could not listen: $!";
	my $self = bless {
		port => $listener->sockport,
		directory => PostgreSQL::Test::Utils::tempdir(),
		callback => $callback // \&_reply_as_asked
	}, $class;

	append_to_file("$self->{directory}/requests", '');
	$self->{pid} = _spawn(sub { $self->_accept($listener) });
	setpgrp $self->{pid}, $self->{pid};
	push @running, $self->{pid};
	return $self;
}

END { kill '-KILL', @running if @running; }

sub address { my ($self) = @_; return "127.0.0.1:$self->{port}"; }
sub url { my ($self) = @_; return 'http://' . $self->address . '/hook'; }

# Those since the last call of forget: hashes of line, head, headers, body and time.
sub requests
{
	my ($self) = @_;
	return map { $json->decode($_) } slurp_file("$self->{directory}/requests") =~ /^(.*)\n/gm;
}

sub count
{
	my ($self) = @_;
	return scalar(my @requests = $self->requests);
}

sub forget
{
	my ($self) = @_;
	truncate "$self->{directory}/requests", 0 or die "could not truncate: $!";
	return;
}

sub open_gate
{
	my ($self, $name) = @_;
	append_to_file("$self->{directory}/gate-$name", '');
	return;
}

# A child must not run the END blocks that stop the test's servers.
sub _spawn
{
	my ($work) = @_;
	my $pid = fork // die "could not fork: $!";

	return $pid if $pid;
	local @SIG{qw(TERM INT PIPE __DIE__)} = ('DEFAULT') x 4;
	eval { $work->(); 1 } or print {*STDERR} $@;
	return POSIX::_exit(0);
}

sub _accept
{
	my ($self, $listener) = @_;
	my $seed = int rand 2**31;

	setpgrp;
	local $SIG{CHLD} = 'IGNORE';
	while (my $client = $listener->accept)
	{
		$seed++;
		_spawn(
			sub {
				local $SIG{CHLD} = 'DEFAULT';
				srand $seed;
				1 while $self->_serve($client);
			});
	}
	return;
}

sub _reply_as_asked
{
	my ($request) = @_;
	my $reply = decode_json("[$request->{body}]")->[0];

	return {} if ref $reply ne 'HASH';
	return {} if $request->{headers}{'cdc-attempt'} >= ($reply->{until_attempt} // 'Inf');
	return $reply;
}

# Returns whether the connection stays open.
sub _serve
{
	my ($self, $client) = @_;
	my $head = do { local $/ = "\r\n\r\n"; <$client> }
	  // return 0;
	my ($line, @lines) = split /\r?\n|\r/, $head;
	my %headers = map { /^([^:]+): ?(.*)/ ? (lc $1, $2) : () } @lines;
	my $request = { line => $line, head => $head, headers => \%headers, time => time };
	my $length = $headers{'content-length'} // 0;

	read($client, $request->{body}, $length) == $length or return 0;
	open my $log, '>>', "$self->{directory}/requests" or die "could not open the log: $!";
	syswrite $log, $json->encode($request) . "\n";
	close $log;
	return $self->_reply($client, $request, $self->{callback}->($request));
}

sub _reply
{
	my ($self, $client, $request, $reply) = @_;
	my $body = $reply->{echo} ? $request->{head} : $reply->{body} // pack 'H*', $reply->{hex} // '';
	my %headers = %{ $reply->{headers} // {} };

	sleep 0.02 while $reply->{gate} && !-e "$self->{directory}/gate-$reply->{gate}";
	return 0 if $reply->{hang_up};
	$headers{'Content-Length'} = length $body unless $reply->{endless};
	print {$client} join '', 'HTTP/1.1 ', $reply->{status} // 200, " Status\r\n",
	  (map { "$_: $headers{$_}\r\n" } sort keys %headers), "\r\n", $body;
	1 while $reply->{endless} && print {$client} 'x' x 65_536;
	return 1;
}

1;
