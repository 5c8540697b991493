package profiles

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// What a gateway may say of itself. Running and Stopped are also the two intents.
const (
	Starting      = "starting"
	Running       = "running"
	Degraded      = "degraded"
	Draining      = "draining"
	Stopped       = "stopped"
	StartupFailed = "startup_failed"
)

const (
	keyDesired = "desired_state"
	keyGateway = "gateway_state"
	keyPID     = "pid"
	keyReason  = "reason"
	keyUpdated = "updated_at"
)

// State is what gateway_state.json says. A key that is missing or of the wrong type reads as zero.
type State struct {
	Desired   string    `json:"desired_state,omitempty"`
	Gateway   string    `json:"gateway_state,omitempty"`
	PID       int       `json:"pid,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// StateFile is the path of the profile's gateway_state.json.
func (p Profile) StateFile() string { return filepath.Join(p.Home, stateFile) }

// ReadState reads gateway_state.json. A missing file is the zero State.
func (p Profile) ReadState() (State, error) {
	doc, err := p.readDocument()
	return doc.state(), err
}

// DegradedSince returns why the gateway that was started at this time says it is degraded, or "".
// It reads the state file, and not the built-in gateway's socket, because any agent may write it.
func (p Profile) DegradedSince(started time.Time) string {
	state, err := p.ReadState()
	leftOver := !state.UpdatedAt.IsZero() && state.UpdatedAt.Before(started.Truncate(time.Second))
	switch {
	case err != nil || leftOver || state.Gateway != Degraded:
		return ""
	case state.Reason == "":
		return "it reports that it is degraded, and gives no reason"
	}
	return state.Reason
}

// ReportState records what the gateway says of itself, and keeps the rest of the file.
func (p Profile) ReportState(state string, pid int, reason string) error {
	defer p.lockState(gatewayTimeout)()
	update, err := p.changeState(func(doc document) {
		doc.setText(keyGateway, state)
		doc.set(keyPID, json.RawMessage(strconv.Itoa(pid)))
		doc.remove(keyReason)
		if reason != "" {
			doc.setText(keyReason, reason)
		}
	})
	if err != nil {
		return err
	}
	return p.commit("gateway", update)
}

// changeState prepares the next gateway_state.json. The caller holds the state lock.
func (p Profile) changeState(change func(document)) (update, error) {
	doc, err := p.readDocument()
	next := update{name: stateFile, keepOld: corrupt(err)}
	if err != nil && !next.keepOld {
		return next, err
	}
	encode := func(doc document) []byte {
		change(doc)
		doc.setText(keyUpdated, timestamp(time.Now()))
		return doc.encode()
	}
	if next.data = encode(doc); len(next.data) > safefile.Limit {
		// We could not read it back.
		next.data, next.keepOld = encode(document{}), true
	}
	return next, nil
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// document is the state file's keys, with each value as it was written.
type document map[string]json.RawMessage

// readDocument returns an empty document along with any error.
func (p Profile) readDocument() (document, error) {
	data, err := safefile.Read(p.StateFile())
	if errors.Is(err, fs.ErrNotExist) {
		return document{}, nil
	} else if err != nil {
		return document{}, err
	}
	doc, err := parseDocument(data)
	if err != nil {
		return document{}, fmt.Errorf("%s is %w", p.StateFile(), err)
	}
	return doc, nil
}

func parseDocument(data []byte) (document, error) {
	var doc document
	err := json.Unmarshal(safefile.Text(data), &doc)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("%w: not valid JSON at byte %d", errMalformed, syntax.Offset)
	}
	if err != nil || doc == nil {
		return nil, fmt.Errorf("%w: not a JSON object", errMalformed)
	}
	return doc, nil
}

func (d document) state() State {
	pid, _ := strconv.Atoi(strings.TrimSuffix(d.text(keyPID), ".0")) // What is not a number is no pid.
	return State{
		Desired:   word(d.text(keyDesired)),
		Gateway:   word(d.text(keyGateway)),
		PID:       max(pid, 0),
		Reason:    d.text(keyReason),
		UpdatedAt: parseTime(d.text(keyUpdated)),
	}
}

func word(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// text returns a string's content, or any other value as written. The key may be in another case.
func (d document) text(key string) string {
	raw, found := d[key]
	if !found {
		for _, other := range slices.Sorted(maps.Keys(d)) {
			if word(other) == key {
				raw = d[other]
			}
		}
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

func (d document) remove(key string) {
	maps.DeleteFunc(d, func(other string, _ json.RawMessage) bool { return word(other) == key })
}

func (d document) set(key string, value json.RawMessage) {
	d.remove(key)
	d[key] = value
}

func (d document) setText(key, value string) { d.set(key, jsonString(value)) }

func jsonString(text string) json.RawMessage {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return encoded
}

// encode copies each value byte for byte, which json.Marshal would not.
func (d document) encode() []byte {
	var pairs [][]byte
	for _, key := range slices.Sorted(maps.Keys(d)) {
		pairs = append(pairs, fmt.Appendf(nil, "%s: %s", jsonString(key), d[key]))
	}
	return fmt.Appendf(nil, "{%s}\n", bytes.Join(pairs, []byte(", ")))
}

// parseTime reads ISO 8601, as UTC when it names no zone, or seconds since 1970.
func parseTime(text string) time.Time {
	const year10000 = 253402300800
	text = strings.TrimSpace(text)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < year10000 {
		return time.UnixMilli(int64(seconds * 1000)).UTC()
	}
	text = strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, zone := range []string{"Z07:00", "Z0700", ""} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil && t.Unix() > 0 && t.Unix() < year10000 {
			return t.UTC()
		}
	}
	return time.Time{}
}
