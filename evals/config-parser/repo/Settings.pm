package Settings;

use strict;
use warnings;

# Returns { section => { key => value } }.
sub parse {
    my ($text) = @_;
    my ($section, %settings) = ('main');
    for my $line (split /\n/, $text) {
        $line =~ s/#.*//;
        if ($line =~ /^\[(\w+)\]/) {
            $section = $1;
        } elsif ($line =~ /=/) {
            my ($key, $value) = split /=/, $line;
            s/^ +| +$//g for $key, $value;
            $value =~ s/^"(.*)"$/$1/;
            $settings{$section}{$key} = $value;
        }
    }
    return \%settings;
}

1;
