// Package audit keeps the record of what was done in a profile's sandboxes, and reads it back: one
// JSON object a line, in files that any number of processes append to.
package audit

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"hermes-supervisor/internal/text/shellquote"
	"hermes-supervisor/internal/text/truncate"
)

// Kind says what a record is of.
type Kind string

// The kinds of record.
const (
	Command    Kind = "command"
	JobStarted Kind = "job_started"
	JobEnded   Kind = "job_ended"
	JobKill    Kind = "job_kill"
	JobInput   Kind = "job_input"
	FileWrite  Kind = "file_write"
	FileDelete Kind = "file_delete"
	Connect    Kind = "connect"
	Sandbox    Kind = "sandbox"
	Checkpoint Kind = "checkpoint"
	Port       Kind = "port"
	// Lost stands for Count lines that could not be written.
	Lost Kind = "lost"
)

// Kinds lists the kinds.
func Kinds() []Kind {
	return []Kind{Command, JobStarted, JobEnded, JobKill, JobInput, FileWrite, FileDelete, Connect, Sandbox, Checkpoint, Port, Lost}
}

// The most that is kept of a command, and of any other text.
const (
	MaxCommand = 64 << 10
	maxText    = 4 << 10
)

// Record is one line. Scripts read its JSON, so fields may only be added. A pointer tells zero from absent.
type Record struct {
	// Time is when it began.
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	Task string    `json:"task,omitempty"`
	Via  Via       `json:"via,omitempty"`
	// What takes a while has two lines with one ID: a Pending one before it, and a complete one after.
	ID      string `json:"id,omitempty"`
	Pending bool   `json:"pending,omitempty"`
	// Action tells apart the records of one kind.
	Action string `json:"action,omitempty"`

	Command string `json:"command,omitempty"`
	// Truncated says that the command was cut at MaxCommand.
	Truncated  bool   `json:"truncated,omitempty"`
	Terminal   bool   `json:"terminal,omitempty"`
	Cwd        string `json:"cwd,omitempty"`
	ExitCode   *int   `json:"exit_code,omitempty"`
	DurationMS *int64 `json:"duration_ms,omitempty"`
	StdinBytes *int64 `json:"stdin_bytes,omitempty"`
	Job        string `json:"job,omitempty"`
	Path       string `json:"path,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`

	Host          string `json:"host,omitempty"`
	Port          int    `json:"port,omitempty"`
	Allowed       *bool  `json:"allowed,omitempty"`
	Rule          string `json:"rule,omitempty"`
	BytesSent     *int64 `json:"bytes_sent,omitempty"`
	BytesReceived *int64 `json:"bytes_received,omitempty"`

	// Count is how many times it happened, if one record stands for several.
	Count  int64  `json:"count,omitempty"`
	Detail string `json:"detail,omitempty"`
	Error  string `json:"error,omitempty"`

	// Argv becomes Command. Each word is masked before it is quoted, since quoting can disguise a secret.
	Argv []string `json:"-"`
	// Env is the command's own variables as NAME=value. It is not recorded, and the secrets in it are masked.
	Env []string `json:"-"`
}

// Denied reports whether the record is of something that was refused.
func (r Record) Denied() bool { return r.Allowed != nil && !*r.Allowed }

// Address returns the host and the port, or the one of them that the record has.
func (r Record) Address() string {
	switch {
	case r.Port == 0:
		return r.Host
	case r.Host == "":
		return strconv.Itoa(r.Port)
	}
	return net.JoinHostPort(r.Host, strconv.Itoa(r.Port))
}

// texts lists the free text, but for the command.
func (r *Record) texts() []*string {
	return []*string{&r.Task, &r.Cwd, &r.Job, &r.Path, &r.Checkpoint, &r.Host, &r.Rule, &r.Detail, &r.Error}
}

// size is about how much memory the record holds.
func (r *Record) size() int64 {
	size := len(r.Command)
	for _, text := range r.texts() {
		size += len(*text)
	}
	for _, text := range slices.Concat(r.Argv, r.Env) {
		size += len(text)
	}
	return int64(size)
}

// clean returns the record as it is stored. Text is masked before it is cut, so that half a secret cannot show.
func (r Record) clean(mask func(string) string) Record {
	r.Command = mask(r.Command)
	if len(r.Argv) > 0 {
		words := make([]string, len(r.Argv))
		for i, word := range r.Argv {
			words[i] = shellquote.IfNeeded(mask(word))
		}
		r.Command = strings.TrimPrefix(r.Command+" "+strings.Join(words, " "), " ")
	}
	r.Truncated = r.Truncated || len(r.Command) > MaxCommand
	r.Command = spell(cut(r.Command, MaxCommand))
	for _, text := range r.texts() {
		*text = spell(cut(mask(*text), maxText))
	}
	r.Time = r.Time.UTC().Truncate(time.Microsecond)
	return r
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return string(truncate.Whole([]byte(text[:limit])))
}

// spell writes bytes that are not UTF-8 as \xNN. JSON would turn them all into one character.
func spell(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var spelled strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&spelled, `\x%02x`, text[0])
		} else {
			spelled.WriteRune(r)
		}
		text = text[size:]
	}
	return spelled.String()
}
