package profiles

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// document is the state file's keys, with each value as it was written.
type document map[string]json.RawMessage

func (d document) state() State {
	pid, _ := strconv.Atoi(strings.TrimSuffix(d.text(keyPID), ".0")) // A value that is not a number reads as 0.
	return State{
		Desired:   word(d.text(keyDesired)),
		Gateway:   word(d.text(keyGateway)),
		PID:       max(pid, 0),
		Reason:    d.text(keyReason),
		UpdatedAt: parseTime(d.text(keyUpdated)),
	}
}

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

// encode returns the document as JSON. Unlike json.Marshal, it copies each value byte for byte.
func (d document) encode() []byte {
	var pairs [][]byte
	for _, key := range slices.Sorted(maps.Keys(d)) {
		pairs = append(pairs, fmt.Appendf(nil, "%s: %s", jsonString(key), d[key]))
	}
	return fmt.Appendf(nil, "{%s}\n", bytes.Join(pairs, []byte(", ")))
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

func jsonString(text string) json.RawMessage {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return encoded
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
