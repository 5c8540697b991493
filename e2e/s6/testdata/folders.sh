# The files of a service folder, and the order of what follows from them.
script ready/run 'exec s6-notifyoncheck -w 20 -n 0 sleep 1000'
script ready/data/check "test -e $work/go"
echo 4 >ready/notification-fd
supervise ready
show s6-svwait -u "$scan/ready"
show s6-svstat "$scan/ready"
touch go
show s6-svwait -U "$scan/ready"
show s6-svstat "$scan/ready"
show s6-svc -wR -r "$scan/ready"
show s6-svstat -ur "$scan/ready"

script final/run "until [ -e $work/end ]; do sleep 0.02; done; exit 3"
script final/finish "note finish \$1 \$3; until [ -e $work/done ]; do sleep 0.02; done; exit 125"
echo 0 >final/timeout-finish
supervise final
show s6-svwait -u -a "$scan/final" "$scan/ready"
touch end
noted "finish 3 final"
show s6-svstat "$scan/final"
show s6-svwait -d -o "$scan/ready" "$scan/final"
show s6-svwait -D -t 500 "$scan/final"
touch done
show s6-svwait -D "$scan/final"
show s6-svstat "$scan/final"

script deaf/run 'trap "note asked" USR1; note deaf; while :; do sleep 0.02; done'
script deaf/finish 'note finish $1 $2; exec sleep 1000'
echo SIGUSR1 >deaf/down-signal
echo 3000 | tee deaf/timeout-kill >deaf/timeout-finish
supervise deaf
noted deaf
show s6-svc -wD -d "$scan/deaf"
show s6-svstat "$scan/deaf"

script self/run 's6-svc -O .; note self; exit 5'
supervise self
noted self
soon says -e "$scan/self" 5
show s6-svstat "$scan/self"

script talker/run 'echo said; exec sleep 1000'
script talker/log/run 'while read -r line; do note "$1 heard $line"; done'
supervise talker
noted "talker/log heard said"
show s6-svc -wD -d "$scan/talker/log"
show s6-svc -wr -r "$scan/talker"
show s6-svc -wu -u "$scan/talker/log"
noted "talker/log heard said" 2

rm "$scan/ready"
show s6-svscanctl -an "$scan"
gone() { ! s6-svok ready; }
soon gone
cat events
