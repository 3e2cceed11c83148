% Writes the MATLAB fixtures of this folder: octave make_fixtures.m
Z = [1 2 1; 3 4 2; 6 7 10.5; 5 8 24.25];
other = [1 2 1; 3 4 2; 6 7 12; 5 8 30];
X = [0.5 1.5; 2.5 3.5; 4.5 5.5];
leaves = {'a', 'b', 'c', 'd', 'e'};
runs = {Z, other};
stack = cat(3, Z, other);
study.average = Z;
save -v7 single.mat Z
save -v6 workspace.mat X leaves runs stack study
save -ascii ascii.txt Z
csvwrite('csvwrite.csv', Z);
