# A small language server. Its argument names a way to behave.
#
# A line with BAD is an error and one with ODD a warning. A name is defined in every `.toy` file
# that has `def NAME`, and means nothing on a line that starts with `#`. It and a child of its own
# hold a lock on this script for as long as they live.
use strict;
use JSON::PP;
$| = 1;
my $habit = shift // '';
open my $lock, '<', $0 or die;
flock $lock, 1;
$SIG{TERM} = 'IGNORE';
sleep 1000, exit unless fork;
sleep 1000 if $habit eq 'hang-at-start';
print "Content-Length: 99999999999999\r\n\r\n" if $habit eq 'huge';
print "Content-Length: 5\r\n\r\nhello" if $habit eq 'garbled';
print "junk\n" while $habit eq 'flood';
my ($instance, $root, $setting, %texts, %published) = (rand);

sub post {
    my $body = encode_json({jsonrpc => '2.0', @_});
    print "Loading \xff\n{}\nno newline" if $habit eq 'junk';
    print 'Content-Length: ', length $body, "\r\nContent-Type: a/b\r\n\r\n", $body;
}
sub range { {start => {line => $_[0], character => 0}, end => {line => $_[0], character => 1}} }
sub slurp { open my $file, '<', $_[0] or return ''; local $/; scalar <$file> // '' }

sub faults {
    my @lines = split /\n/, $texts{$_[0]};
    [map {
        $lines[$_] =~ /(BAD|ODD) ?(\w*)/
            ? {range => range($_), severity => $1 eq 'BAD' ? 1 : 2, message => "$2\n at " . ($_ + 1)}
            : ()
    } 0 .. $#lines];
}

sub publish {
    my ($uri, $version) = @{$_[0]}{qw(uri version)};
    return if $habit =~ /pull|mute|loading/;
    sleep 1000 if $texts{$uri} =~ /HANG/;
    if ($texts{$uri} =~ /CRASH/) { print STDERR "out of cheese\n"; exit 7 }
    my $faults = faults($uri);
    return if $habit eq 'terse' && $published{$uri}++ && !@$faults;
    my %stale = (version => $version - 1, diagnostics => [{range => range(0), message => 'stale'}]);
    for ({version => $version, diagnostics => $faults}, \%stale) {
        post(method => 'textDocument/publishDiagnostics', params => {uri => $uri, %$_});
    }
}

sub word {
    my ($uri, $at) = ($_[0]{textDocument}{uri}, $_[0]{position});
    my $line = (split /\n/, $texts{$uri})[$at->{line}] =~ s/[^\x{0}-\x{ffff}]/../gr;
    return if $line =~ /^#/;
    (substr($line, $at->{character}) =~ /^(\w+)/)[0];
}

sub find {
    my $pattern = shift;
    [map {
        my ($uri, @lines) = ("$root/$_", split /\n/, $texts{"$root/$_"} // slurp($_));
        map { {uri => $uri, range => range($_)} } grep { $lines[$_] =~ $pattern } 0 .. $#lines;
    } glob '*.toy'];
}

my $asked = 0;
sub status { post(method => 'experimental/serverStatus', params => {quiescent => $_[0]}) }
my %methods = (
    'initialize' => sub {
        $root = $_[0]{rootUri};
        +{capabilities => $habit =~ /pull|loading/ ? {diagnosticProvider => {}} : {}};
    },
    'initialized' => sub {
        post(id => 'c', method => 'workspace/configuration', params => {items => [{section => 'a.b'}]});
    },
    'textDocument/didOpen' => sub {
        $texts{$_[0]{textDocument}{uri}} = $_[0]{textDocument}{text};
        publish($_[0]{textDocument});
    },
    'textDocument/didChange' => sub {
        $texts{$_[0]{textDocument}{uri}} = $_[0]{contentChanges}[0]{text};
        publish($_[0]{textDocument});
    },
    'textDocument/didClose' => sub { delete $texts{$_[0]{textDocument}{uri}} },
    'textDocument/diagnostic' => sub {
        if ($habit eq 'loading' && !$asked++) { status(\0); return {kind => 'full', items => []} }
        +{kind => 'full', items => faults($_[0]{textDocument}{uri})};
    },
    'textDocument/definition' => sub {
        my $word = word(@_) // return;
        [map { {targetUri => $_->{uri}, targetSelectionRange => $_->{range}} } @{find(qr/def $word\b/)}];
    },
    'textDocument/references' => sub {
        my $word = word(@_);
        # As if from an index that was built when every file could be read.
        [@{find(qr/\b$word\b/)}, map { {uri => "$root/$_", range => range(0)} } glob '*.indexed'];
    },
    'textDocument/documentSymbol' => sub {
        my $inner = {name => 'inner', kind => 6, selectionRange => range(1)};
        [{name => 'Outer', kind => 5, selectionRange => range(0), children => [$inner]}];
    },
    'workspace/symbol' => sub {
        my $name = $_[0]{query};
        [map { {name => $name, kind => 12, location => $_} } @{find(qr/def $name\b/)}];
    },
    'textDocument/hover' => sub {
        my $word = word(@_);
        my %facts = (
            instance => sub { "$instance" },
            setting => sub { $setting },
            open => sub { '' . keys %texts },
            secret => sub { 'It holds: ' . slurp('secret.toy') },
            write => sub { open(my $file, '>', 'written') ? 'wrote' : 'cannot write' },
        );
        +{contents => [{language => 'toy', value => $facts{$word} ? $facts{$word}->() : "about $word"}]};
    },
);

while (my $header = <STDIN>) {
    <STDIN>;
    read STDIN, my $body, ($header =~ /(\d+)/)[0];
    my $message = decode_json($body);
    $setting = $message->{result}[0], next unless $message->{method};
    if ($habit eq 'no-search' && $message->{method} eq 'workspace/symbol') {
        post(id => $message->{id}, error => {code => -32601, message => 'Unknown'});
        next;
    }
    my $result = ($methods{$message->{method}} // sub { })->($message->{params});
    post(id => $message->{id}, result => $result) if exists $message->{id};
    if ($asked == 1) { $asked++; select undef, undef, undef, 0.1; status(\1) }
}
