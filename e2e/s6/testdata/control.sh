# s6-svc, s6-svstat, s6-svwait and s6-svok on a running service.
script main/run 'for signal in HUP INT QUIT USR1 USR2 ALRM ABRT WINCH; do trap "note $signal" $signal; done
note "runs as $1"; while :; do sleep 0.05; done'
touch main/down
supervise main
main=$scan/main
show s6-svstat "$main"
show s6-svstat -uwNrpes "$main"
show s6-svc -wu -u "$main"
noted "runs as main"
show s6-svstat "$main"
show s6-svstat -o up,wantedup,normallyup,ready,paused,exitcode,signal,signum "$main"
show s6-svstat -u main
for pair in h:HUP 1:USR1 2:USR2 a:ALRM b:ABRT y:WINCH i:INT q:QUIT; do
	show s6-svc "-${pair%:*}" "$main"
	noted "${pair#*:}"
done
show s6-svc -p "$main"
soon says -opaused "$main" true
show s6-svstat "$main"
show s6-svc -c "$main"
soon says -opaused "$main" false
show s6-svwait -u "$main"
show s6-svwait -d -t 500 "$main"
show s6-svwait -U -t 500 "$main"
show s6-svc -wd -T 500 -c "$main"
show s6-svc -wU -u "$main"
show s6-svc -wr -r "$main"
noted "runs as main" 2
show s6-svc -wr -k "$main"
noted "runs as main" 3
show s6-svc -o "$main"
soon says -w "$main" false
show s6-svstat "$main"
show s6-svc -wD -t "$main"
show s6-svstat "$main"
show s6-svstat -n "$main"
show s6-svstat -o ready,pid,exitcode,signal,signum "$main"
show s6-svc -hr "$main"
show s6-svstat -uw "$main"
show s6-svc -wu -u "$main"
noted "runs as main" 4
show s6-svc -wD -d "$main"
show s6-svwait -D "$main"

mkdir plain
for command in s6-svstat s6-svok "s6-svc -u" "s6-svc -wu -u" s6-svwait "s6-svscanctl -a"; do
	show $command plain
	show $command "$scan/missing"
	show $command
done
show s6-svok "$main"
show s6-svstat -o bogus "$main"
show s6-svc -Z "$main"
show s6-svc -wx "$main"
show s6-svwait -t soon "$main"
cat events
