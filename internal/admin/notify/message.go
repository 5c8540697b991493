package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// A summary has a line of at most maxLine characters for each of maxListed changes, within Discord's 2,000.
	maxListed = 10
	maxLine   = 170
)

// change is a problem that has begun or ended.
type change struct {
	control.Problem
	Recovered bool `json:"recovered"`
}

func (c change) String() string {
	subject := c.Kind
	if c.Service != "" {
		subject = c.Service + ": " + c.Kind
	}
	if c.Recovered {
		return subject + " has ended (recovered)"
	}
	return truncate.First(truncate.OneLine(subject+": "+c.Reason), maxLine)
}

// changes compares the problems that a receiver has been told of with those that there are.
func changes(told, now []control.Problem) (list []change) {
	for _, p := range now {
		if !slices.ContainsFunc(told, p.Same) {
			list = append(list, change{Problem: p})
		}
	}
	for _, p := range told {
		if !slices.ContainsFunc(now, p.Same) {
			list = append(list, change{Problem: p, Recovered: true})
		}
	}
	return list
}

// message is the JSON that is sent. Slack shows Text, Discord Content, and ntfy Title and Message.
type message struct {
	Text    string `json:"text"`
	Content string `json:"content"`
	Title   string `json:"title"`
	Message string `json:"message"`
	// AllowedMentions keeps Discord from reading a name as a call to everyone.
	AllowedMentions mentions `json:"allowed_mentions"`

	Host string    `json:"host"`
	Time time.Time `json:"time"`
	// Kind is a problem's, or recovered, summary or test.
	Kind    string   `json:"kind"`
	Service string   `json:"service,omitempty"`
	Count   int      `json:"count"`
	Alerts  []change `json:"alerts"`
}

type mentions struct {
	Parse [0]string `json:"parse"`
}

func newMessage(host, kind, text string) message {
	title := "hermes-supervisor on " + host
	whole := title + ": " + text
	return message{
		Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(whole), Content: whole, Title: title, Message: text,
		Host: host, Time: time.Now().UTC(), Kind: kind, Alerts: []change{},
	}
}

// compose puts one change, or a storm of them, in one message.
func compose(host string, list []change) message {
	listed := list[:min(len(list), maxListed)]
	var m message
	if first := list[0]; len(list) == 1 {
		m = newMessage(host, first.Kind, first.String())
		if m.Service = first.Service; first.Recovered {
			m.Kind = control.Recovered
		}
	} else {
		began := len(slices.DeleteFunc(slices.Clone(list), func(c change) bool { return c.Recovered }))
		lines := []string{fmt.Sprintf("%d went wrong and %d recovered", began, len(list)-began)}
		for _, c := range listed {
			lines = append(lines, c.String())
		}
		if more := len(list) - len(listed); more > 0 {
			lines = append(lines, fmt.Sprintf("and %d more; `hermesctl status` shows all", more))
		}
		m = newMessage(host, "summary", strings.Join(lines, "\n"))
	}
	m.Count, m.Alerts = len(list), listed
	return m
}
