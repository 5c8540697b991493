package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"hermes-supervisor/internal/text/suggest"
)

// schemaFor describes a tool's arguments in the plain subset of JSON Schema that all model
// vendors take: one type for each property.
func schemaFor[Args any]() *jsonschema.Schema {
	schema, err := jsonschema.For[Args](nil)
	if err != nil {
		panic(fmt.Sprintf("a tool's arguments have no schema: %v", err))
	}
	choices := map[string][]any{"action": {actionList, actionPoll, actionWait, actionWrite, actionKill}, "target": {targetContent, targetFiles}}
	if own, ok := any(new(Args)).(interface{ actions() []any }); ok {
		choices["action"] = own.actions()
	}
	for name, property := range schema.Properties {
		if types := slices.DeleteFunc(property.Types, func(t string) bool { return t == "null" }); len(types) == 1 {
			property.Type, property.Types = types[0], nil
		}
		property.Enum = choices[name]
	}
	return schema
}

// decode reads a call's arguments. It replaces the SDK's validation, whose errors do not tell a model what to
// send instead, and which rejects spellings that have only one meaning.
func decode[Args any](schema *jsonschema.Schema, raw json.RawMessage) (args Args, err error) {
	var given map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal([]byte(unquoted(raw)), &given) != nil {
		return args, errors.New("the arguments are not a JSON object")
	}
	plain := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		property, known := schema.Properties[name]
		switch {
		case isOmitted(property, given[name]):
			continue
		case !known:
			return args, fmt.Errorf("there is no argument %.60q (this tool takes %s)%s", name, strings.Join(schema.PropertyOrder, ", "), suggest.Hint(name, schema.PropertyOrder))
		}
		value, ok := coerce(name, property, given[name])
		switch {
		case ok:
			plain[name] = value
		case property.Enum != nil:
			return args, fmt.Errorf("%s must be one of %v", name, property.Enum)
		case property.Type == "object":
			return args, fmt.Errorf("%s is %.60s, and must be a JSON object of strings", name, string(given[name]))
		default:
			return args, fmt.Errorf("%s is %.60s, and must be a JSON %s", name, string(given[name]), property.Type)
		}
	}
	for _, name := range schema.Required {
		if plain[name] == nil {
			return args, fmt.Errorf("the argument %s is missing", name)
		}
	}
	encoded, _ := encode(plain)
	return args, json.Unmarshal(encoded, &args)
}

// unquoted returns the content of a JSON string, and any other value as it is written.
func unquoted(raw json.RawMessage) string {
	var text string
	if raw[0] != '"' || json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

func encode[T any](value T) (json.RawMessage, bool) {
	raw, err := json.Marshal(value)
	return raw, err == nil
}

// isOmitted recognises what models send for an argument that they mean to leave out. In free text, only null is that.
func isOmitted(property *jsonschema.Schema, raw json.RawMessage) bool {
	if property == nil || property.Type == "string" && property.Enum == nil {
		return string(raw) == "null"
	}
	return slices.Contains([]string{"", "null", "none", "[]"}, strings.ToLower(strings.TrimSpace(unquoted(raw))))
}

// coerce returns a value in the type of its property, if it spells one.
func coerce(name string, property *jsonschema.Schema, raw json.RawMessage) (json.RawMessage, bool) {
	if property.Type == "string" && property.Enum == nil {
		return asString(raw)
	}
	word := strings.ToLower(strings.TrimSpace(unquoted(raw)))
	switch property.Type {
	case "string":
		value, _ := encode(word)
		return value, slices.Contains(property.Enum, any(word))
	case "boolean":
		yes, no := slices.Contains([]string{"true", "yes", "1"}, word), slices.Contains([]string{"false", "no", "0"}, word)
		return json.RawMessage(strconv.FormatBool(yes)), yes || no
	case "object":
		return asStrings(raw)
	case "array":
		return asList(raw)
	}
	number, err := strconv.ParseFloat(word, 64)
	if duration, durationErr := time.ParseDuration(word); name == "timeout" && durationErr == nil {
		number, err = duration.Seconds(), nil
	}
	if err != nil || property.Type == "integer" && (number != math.Trunc(number) || math.Abs(number) >= math.MaxInt64) {
		return nil, false
	}
	return encode(number)
}

// asString takes a number or a boolean as the text that it is written with.
func asString(raw json.RawMessage) (json.RawMessage, bool) {
	switch raw[0] {
	case '"':
		return raw, true
	case '{', '[':
		return nil, false
	}
	return encode(string(raw))
}

// asList takes an array of strings, also inside a string. It leaves any other string to the argument's own type.
func asList(raw json.RawMessage) (json.RawMessage, bool) {
	var list []string
	if json.Unmarshal([]byte(unquoted(raw)), &list) == nil {
		return encode(list)
	}
	return asString(raw)
}

func asStrings(raw json.RawMessage) (json.RawMessage, bool) {
	var object map[string]json.RawMessage
	ok := json.Unmarshal([]byte(unquoted(raw)), &object) == nil
	for key, value := range object {
		if string(value) == "null" {
			delete(object, key)
		} else if object[key], ok = asString(value); !ok {
			break
		}
	}
	encoded, _ := encode(object)
	return encoded, ok
}
