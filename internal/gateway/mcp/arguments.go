package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	choices := map[string][]any{"action": {actionList, actionPoll, actionWait, actionKill}, "target": {targetContent, targetFiles}}
	for name, property := range schema.Properties {
		if types := slices.DeleteFunc(property.Types, func(t string) bool { return t == "null" }); len(types) == 1 {
			property.Type, property.Types = types[0], nil
		}
		property.Enum = choices[name]
	}
	return schema
}

// decode reads a call's arguments. It replaces the SDK's validation, whose errors do not tell a model what to
// send instead, and which rejects the null that some models send for an omitted argument.
func decode[Args any](schema *jsonschema.Schema, raw json.RawMessage) (args Args, err error) {
	var given map[string]any
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return args, errors.New("the arguments are not a JSON object")
	}
	maps.DeleteFunc(given, func(_ string, value any) bool { return value == nil })
	for _, name := range slices.Sorted(maps.Keys(given)) {
		property, known := schema.Properties[name]
		if !known {
			return args, fmt.Errorf("there is no argument %.60q (this tool takes %s)%s", name, strings.Join(schema.PropertyOrder, ", "), suggest.Hint(name, schema.PropertyOrder))
		}
		if text, _ := given[name].(string); property.Enum != nil && !slices.Contains(property.Enum, any(text)) {
			return args, fmt.Errorf("%s must be one of %v", name, property.Enum)
		}
	}
	for _, name := range schema.Required {
		if given[name] == nil {
			return args, fmt.Errorf("the argument %s is missing", name)
		}
	}
	// Encoding it again also turns 10.0 into the integer that it is.
	plain, err := json.Marshal(given)
	if err == nil {
		err = json.Unmarshal(plain, &args)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, _, _ := strings.Cut(wrong.Field, ".")
		wanted := schema.Properties[name].Type
		if wanted == "object" {
			wanted = "object of strings"
		}
		err = fmt.Errorf("%s has a %.60s, and must be a JSON %s", name, wrong.Value, wanted)
	}
	return args, err
}
