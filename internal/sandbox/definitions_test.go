package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestDefinitionsCarryOver(t *testing.T) {
	b := newBox(t)
	for _, c := range []struct{ first, then, want string }{
		{`_OLD=$PATH; PATH=/env:$PATH; leave() { PATH=$_OLD; unset -f leave; }`, `leave; [[ $PATH == /env:* ]] || echo left`, "left"},
		{":", "type leave 2>/dev/null || echo gone", "gone"},
		{`list=(a "b c"); declare -A map=([k]=$'1\n2'); show() { echo "${list[1]}" ${map[k]}; }`, "show", "b c 1 2"},
		{"text() { cat <<END\n}\nother () \nEND\n}", "text | wc -l", "2"},
		{"shopt -s extglob\nkind() { case $1 in +([0-9])) echo number;; esac; }; shopt -u extglob", "shopt -q extglob || echo off; shopt -s extglob; kind 12", "off\nnumber"},
		{"child() { echo child; }; export -f child", "bash -c child", "child"},
		{`alias say="echo it\'s"`, "say so", "it's so"},
		{"unalias say", "alias", ""},
		{"shopt -s nullglob; umask 027", "echo none* $(umask)", "0027"},
		{"set -euxo pipefail", "false; false | true; echo $? $unset", "0"},
		{"set -o pipefail", "false | true; echo $?", "1"},
		{"trap : INT; quit() { trap : INT; exec true; }", "declare -f quit | grep -c hermes || :", "0"},
		{". /dev/null; stop() { exit 1; }", "declare -f stop | grep -c hermes || :", "0"},
		{"eval() { :; }; exec() { :; }", "echo runs", "runs"},
	} {
		b.run(sandbox.Command{Line: c.first})
		equal(t, c.then+": "+b.sh(c.then), c.then+": "+c.want)
	}
	b.run(sandbox.Command{Line: "kill -9 $PPID; sleep 1000"})
	equal(t, b.sh("show"), "b c 1 2")
}

func TestALoginShellsFunctionsAreThereHoweverLarge(t *testing.T) {
	b := newBox(t)
	check.Must(t, os.MkdirAll(b.Home+"/sandboxes/local/default/home", 0o700))
	b.Write(t, "sandboxes/local/default/home/.bashrc", "alias echo=false; base=/versions\nuse() { export NODE=$base/$1; }\nlarge() { : "+strings.Repeat("x", 100_000)+"; }")
	b.sh("small() { use 20; }")
	b.sh("export RUN=small")
	b.sh("$RUN")
	equal(t, b.sh("echo $NODE"), "/versions/20")
	b.sh("unset -f use")
	equal(t, b.sh("type -t large use small | wc -l; wc -c <"+b.RunDir+"/default/state/shell.json | grep -c '^...$'; :"), "2\n1")
}

func TestTheStateIsSavedHoweverTheShellEnds(t *testing.T) {
	b := newBox(t)
	b.sh("echo 'trap \"echo bye\" EXIT; exit 3' >script")
	for i, c := range []struct {
		ending, prints string
		code           int
	}{
		{`trap 'echo $?' EXIT; exit 3`, "3\n", 3},
		{`set -e; trap 'echo $?' EXIT; fail() { (exit 3); :; }; fail`, "3\n", 3},
		{`set -e; trap 'echo $?' EXIT; (exit 3)`, "3\n", 3},
		{`trap 'echo err' ERR; trap 'exit 4' EXIT; false; exit`, "err\n", 4},
		{`trap 'echo err' ERR; trap - ERR; trap : EXIT; false; exit`, "", 1},
		{`f() { trap 'echo back' RETURN; echo in; }; trap : EXIT; f; exit 3`, "in\nback\n", 3},
		{`(trap 'echo sub' EXIT; A=no; cd /); trap '' EXIT; exit 3`, "sub\n", 3},
		{`. ./script`, "bye\n", 3},
		{`exec 5>&1; (A=no; exec echo sub) >&5; exec sh -c 'exit 3'`, "sub\n", 3},
		{`set -u; trap : EXIT; echo $unset`, "", 127},
	} {
		got := b.run(sandbox.Command{Line: fmt.Sprintf("export A=%d; n() { echo %[1]d; }; %s", i, c.ending)})
		equal(t, fmt.Sprint(c.ending, got.stdout, got.ExitCode), fmt.Sprint(c.ending, c.prints, c.code))
		equal(t, b.sh("echo $A $(n) $PWD"), fmt.Sprint(i, i, " ", b.Workspace()))
	}
}

func TestNoDefinitionKeepsASecret(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "docker_forward_env: [TOKEN, PIN]")
	b.Write(t, ".env", "TOKEN=\"s3cret'one\"\nPIN=zq7\n")
	b.sh(`copy=$TOKEN; list=("$TOKEN"); pin=$PIN; alias a="echo $TOKEN"; eval "f() { echo ${TOKEN@Q}; }"; g() { echo "$copy$list$pin"; }`)
	equal(t, b.sh(`g; type -t a f; grep -rlE 's3cr|zq7' `+b.RunDir+` | wc -l`), "zq7\n0")
}

func TestAnInterpretersOutputOutlivesItsEnd(t *testing.T) {
	b := newBox(t)
	equal(t, b.run(sandbox.Command{Line: `perl -e 'print "partial"; kill "TERM", $$'`}).stdout, "partial")
	b.Configure(t, "docker_env: {PYTHONUNBUFFERED: ''}")
	equal(t, b.sh(`echo "[$PYTHONUNBUFFERED]"`), "[]")
}
