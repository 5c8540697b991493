# The commands that prepare a process, and s6-log.
mkdir env
printf 'first \t\nsecond\n\n' >env/LINES_
printf 'a\0b' >env/NUL_
echo >env/BLANK_
: >env/GONE_
echo x | tee env/.HIDDEN_ >env/A=B_
head -c 5000 /dev/zero | tr '\0' x >env/LONG
export GONE_=here
for flags in -i -f -n -fn -fL -c@; do
	show s6-envdir $flags env bash -c 'for name in ${!LINES_@} ${!NUL_@} ${!BLANK_@} ${!GONE_@} ${!A@}; do printf "%s=%q\n" $name "${!name}"; done'
done
show s6-envdir -fL env bash -c 'echo ${#LONG}'
show s6-envdir missing true
show s6-envdir -I missing true
show s6-envdir env
show s6-envdir env no-such-program
show s6-envdir env ./events

show s6-setuidgid nobody id
show s6-setuidgid 1234:4321 id
show s6-setuidgid "" id -u
show HOME=/kept s6-setuidgid nobody printenv HOME
show s6-setuidgid no-such-user id
show s6-setuidgid nobody s6-setuidgid root id
show s6-setuidgid nobody
show cd /usr pwd
show cd missing pwd
show cd /usr
show s6-notifyoncheck
show execlineb -Pc 'printf "[%s]\n" plain "two words" a\ b "\0x41\t" # comment'
show execlineb -Pc 'echo "open'

printf 'one\nskip me\nkeep me\nlast\n' | show s6-log -- '- me' +keep pP: 1 p ./log
cat log/current
seq 5000 | show s6-log n2 s4096 ./rotated
ls rotated | grep -c '^@.*\.s$'
cat rotated/@* rotated/current | tail -n 1
echo line | s6-log t T 1 | tr 0-9a-f '#'
show s6-log nonsense
