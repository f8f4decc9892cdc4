use strict;
use warnings;

use Settings;

sub expect {
    my ($text, $wanted) = @_;
    my ($settings, @found) = Settings::parse($text);
    for my $section (sort keys %$settings) {
        push @found, map {"$section.$_=<$settings->{$section}{$_}>"} sort keys %{ $settings->{$section} };
    }
    "@found" eq $wanted or die "expected $wanted, got @found\n";
}

expect("\xEF\xBB\xBF[db]\r\nhost = here\r\nname = \"x\"\r\n", 'db.host=<here> db.name=<x>');
expect(qq{password = "a#b=c" # "old"\nurl = /?a=1\n}, 'main.password=<a#b=c> main.url=</?a=1>');
expect(qq{# a = 1\nb = " two "\nc = 3 # three\nd =\n}, 'main.b=< two > main.c=<3> main.d=<>');
