package settings

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/text/parse"
)

// field is one kind of value, bound to its place in Settings.
type field interface {
	set(input) bool
	wants() string // completes "must be …"
	get() any      // for an encoder
}

func isCollection(f field) bool {
	switch f := f.(type) {
	case lenient:
		return isCollection(f.field)
	case list, names, variables:
		return true
	}
	return false
}

// lenient marks a key of Hermes Agent's for which a wrong value is a warning and leaves the
// default, because the agent runs with such a file.
type lenient struct{ field }

type word struct{ to *string }

func (f word) wants() string { return "the name of a backend, such as " + DefaultBackend }
func (f word) get() any      { return *f.to }
func (f word) set(in input) bool {
	text, ok := in.scalar()
	*f.to = BackendName(strings.ToLower(text))
	return ok
}

type imageName struct{ to *string }

func (f imageName) wants() string { return "an image name, such as python:3.12-slim" }
func (f imageName) get() any      { return *f.to }
func (f imageName) set(in input) bool {
	text, ok := in.scalar()
	*f.to = text
	return ok && !strings.ContainsFunc(text, unicode.IsSpace)
}

type folder struct{ to *string }

func (f folder) wants() string { return "the path of a folder" }
func (f folder) get() any      { return *f.to }
func (f folder) set(in input) bool {
	text, ok := in.scalar()
	*f.to = text
	return ok && !strings.ContainsFunc(text, unicode.IsControl)
}

type toggle struct{ to *bool }

func (f toggle) wants() string { return "true or false" }
func (f toggle) get() any      { return *f.to }
func (f toggle) set(in input) bool {
	text, _ := in.scalar()
	on, err := parse.Switch(text)
	*f.to = on
	return err == nil
}

type seconds struct{ to *time.Duration }

func (f seconds) wants() string { return "a number of seconds, or a duration such as 5m" }
func (f seconds) get() any {
	if *f.to%time.Second == 0 {
		return int64(*f.to / time.Second)
	}
	return f.to.Seconds()
}

func (f seconds) set(in input) bool {
	text, _ := in.scalar()
	d, err := parse.Duration(text)
	*f.to = d
	return err == nil
}

// number reads a number from 0 to a bound that keeps later arithmetic from overflowing.
func number(in input) (float64, bool) {
	text, _ := in.scalar()
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return n, err == nil && n >= 0 && n <= math.MaxInt32
}

type cores struct{ to *float64 }

func (f cores) wants() string { return "a number of cores from 0.01 up, or 0 for no limit" }
func (f cores) get() any      { return *f.to }
func (f cores) set(in input) bool {
	n, ok := number(in)
	*f.to = n
	return ok && (n == 0 || n >= 0.01)
}

// minPids leaves room for the init, sandboxd's threads and a short pipeline.
const minPids = 32

type count struct{ to *int64 }

func (f count) wants() string {
	return fmt.Sprintf("a whole number from %d up, or 0 for no limit", minPids)
}
func (f count) get() any { return *f.to }
func (f count) set(in input) bool {
	n, ok := number(in)
	*f.to = int64(n)
	return ok && n == math.Trunc(n) && (n == 0 || n >= minPids)
}

type megabytes struct {
	to    *int64
	least float64
}

func (f megabytes) get() any { return *f.to }
func (f megabytes) wants() string {
	return fmt.Sprintf("a whole number of MB from %v up, a size such as 4g, or 0 for no limit", f.least)
}

func (f megabytes) set(in input) bool {
	n, ok := number(in)
	ok = ok && n == math.Trunc(n)
	if text, _ := in.scalar(); !ok && strings.ContainsAny(text, "mMgGtT") {
		bytes, err := units.RAMInBytes(text)
		n, ok = float64(bytes/units.MiB), err == nil && bytes >= units.MiB && bytes/units.MiB <= math.MaxInt32
	}
	*f.to = int64(n)
	return ok && (n == 0 || n >= f.least)
}

// size is a number of bytes, written as for `docker run --shm-size`. Empty text is 0.
type size struct{ to *int64 }

func (f size) wants() string { return "a size such as 512m or 2g, or 0 for the engine's default" }

func (f size) get() any {
	n, unit := *f.to, ""
	for _, next := range []string{"k", "m", "g"} {
		if n == 0 || n%units.KiB != 0 {
			break
		}
		n, unit = n/units.KiB, next
	}
	return strconv.FormatInt(n, 10) + unit
}

func (f size) set(in input) bool {
	text, _ := in.scalar()
	n, err := units.RAMInBytes(cmp.Or(text, "0"))
	*f.to = n
	return err == nil && n >= 0 && n <= units.PiB && (in.node == nil || in.node.Kind == yaml.ScalarNode)
}

type list struct {
	to      *[]string
	example string
}

func (f list) wants() string { return "a list such as " + f.example }
func (f list) get() any      { return append([]string{}, *f.to...) }
func (f list) set(in input) bool {
	node, ok := in.collection()
	if !ok || node.Kind != yaml.SequenceNode {
		return false
	}
	for _, item := range node.Content {
		if item = resolve(item); item.Kind != yaml.ScalarNode || strings.ContainsRune(item.Value, 0) {
			return false
		}
		if !isNull(item) {
			*f.to = append(*f.to, strings.TrimSpace(item.Value))
		}
	}
	return true
}

type names struct{ list }

func (f names) wants() string {
	return "a list of variable names, without values, such as " + f.example
}
func (f names) set(in input) bool {
	ok := f.list.set(in)
	for _, name := range *f.to {
		ok = ok && validName(name)
	}
	return ok
}

type variables struct{ to *map[string]string }

func (f variables) wants() string {
	return `a map of variable names to text or numbers, such as {"DEBUG": "1"}`
}

func (f variables) get() any {
	if *f.to == nil {
		return map[string]string{}
	}
	return *f.to
}

// set also takes the list of NAME=value that Compose files use.
func (f variables) set(in input) bool {
	node, ok := in.collection()
	if !ok {
		return false
	}
	*f.to = map[string]string{}
	put := func(name, value string) {
		name = strings.TrimSpace(name)
		(*f.to)[name] = value
		ok = ok && validName(name) && !strings.ContainsRune(value, 0)
	}
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			name, value, found := strings.Cut(resolve(item).Value, "=")
			ok = ok && found
			put(name, value)
		}
		return ok
	}
	for _, p := range pairs(node) {
		ok = ok && p.value.Kind == yaml.ScalarNode
		if isNull(p.value) {
			put(p.key.Value, "")
		} else {
			put(p.key.Value, p.value.Value)
		}
	}
	return ok
}

func validName(name string) bool {
	for i, c := range name {
		if letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'; !letter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}
