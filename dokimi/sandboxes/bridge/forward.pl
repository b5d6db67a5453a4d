# forward.pl SOCKET: prints a loopback port, and forwards it to a unix socket in the background.
use strict;
use Socket;

socket(my $listener, AF_INET, SOCK_STREAM, 0) or die $!;
bind($listener, pack_sockaddr_in(0, INADDR_LOOPBACK)) && listen($listener, 64) or die $!;
if (fork() // die $!) {
    print((unpack_sockaddr_in(getsockname $listener))[0]);
    exit;
}
open STDOUT, '>', '/dev/null';
$SIG{CHLD} = 'IGNORE';
while (1) {
    accept(my $near, $listener) or next;
    next if fork() // 1;
    socket(my $far, AF_UNIX, SOCK_STREAM, 0);
    connect($far, pack_sockaddr_un($ARGV[0])) or exit;
    my ($from, $to) = fork() ? ($near, $far) : ($far, $near);
    while (sysread $from, my $data, 65536) {
        substr($data, 0, syswrite($to, $data) // exit) = '' while length $data;
    }
    shutdown $to, 1;
    exit;
}
