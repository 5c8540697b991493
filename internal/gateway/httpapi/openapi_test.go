package httpapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/search"
)

// Requests lists every route as "METHOD /path".
func Requests() (requests []string) {
	for _, rt := range new(Server).routes() {
		methods := []string{rt.method}
		if rt.method == anyMethod {
			methods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS")
		}
		for _, method := range methods {
			requests = append(requests, method+" "+strings.ReplaceAll(rt.path, "...}", "}"))
		}
	}
	slices.Sort(requests)
	return requests
}

type document struct {
	Paths      map[string]map[string]json.RawMessage
	Components struct{ Schemas map[string]*jsonschema.Schema }
}

func readDocument(t *testing.T) (doc document) {
	t.Helper()
	if err := json.Unmarshal([]byte(openAPI), &doc); err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	var described []string
	for path, methods := range readDocument(t).Paths {
		for method := range methods {
			if !slices.Contains([]string{"summary", "description", "parameters"}, method) {
				described = append(described, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(described)
	if diff := cmp.Diff(Requests(), described); diff != "" {
		t.Errorf("-served +described:\n%s", diff)
	}
}

// fields flattens a schema to the type of each field, with ? after one that may be left out.
func fields(doc document, s *jsonschema.Schema, prefix string, into map[string]string) map[string]string {
	if s.Ref != "" {
		s = doc.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
	}
	into[prefix] = s.Type + strings.TrimPrefix(strings.Join(s.Types, ""), "null")
	if s.Items != nil {
		fields(doc, s.Items, prefix+"[]", into)
	}
	for name, property := range s.Properties {
		if !slices.Contains(s.Required, name) {
			name += "?"
		}
		fields(doc, property, prefix+"."+name, into)
	}
	return into
}

func TestOpenAPIHasExactlyTheFields(t *testing.T) {
	doc := readDocument(t)
	types := map[string]reflect.Type{
		"Error": reflect.TypeFor[Error](), "Health": reflect.TypeFor[Health](), "Stats": reflect.TypeFor[Stats](),
		"ExecRequest": reflect.TypeFor[ExecRequest](), "ExecResult": reflect.TypeFor[ExecResult](),
		"Checkpoint": reflect.TypeFor[sandbox.Checkpoint](), "CheckpointList": reflect.TypeFor[CheckpointList](), "Diff": reflect.TypeFor[sandbox.Diff](),
		"CheckpointRequest": reflect.TypeFor[CheckpointRequest](), "RestoreRequest": reflect.TypeFor[RestoreRequest](), "ForkRequest": reflect.TypeFor[ForkRequest](),
		"Restored": reflect.TypeFor[sandbox.Restored](), "Forked": reflect.TypeFor[sandbox.Forked](),
		"Ending": reflect.TypeFor[Ending](), "Chunk": reflect.TypeFor[Chunk](),
		"Job": reflect.TypeFor[sandbox.Job](), "JobList": reflect.TypeFor[JobList](), "JobOutput": reflect.TypeFor[JobOutput](),
		"PatchRequest": reflect.TypeFor[PatchRequest](), "PatchResult": reflect.TypeFor[sandbox.PatchResult](),
		"SearchResult": reflect.TypeFor[search.Result](), "TaskList": reflect.TypeFor[TaskList](), "PortList": reflect.TypeFor[PortList](),
		"LinkRequest": reflect.TypeFor[LinkRequest](), "Link": reflect.TypeFor[sandbox.Link](), "LinkList": reflect.TypeFor[LinkList](),
		"InputRequest": reflect.TypeFor[InputRequest](), "Screen": reflect.TypeFor[sandbox.Screen](), "AttachEvent": reflect.TypeFor[AttachEvent](),
		"File": reflect.TypeFor[sandbox.FileInfo](), "Folder": reflect.TypeFor[Folder](), "Sandbox": reflect.TypeFor[sandbox.Status](),
		"Usage": reflect.TypeFor[sandbox.Usage](),
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(types)), slices.Sorted(maps.Keys(doc.Components.Schemas))); diff != "" {
		t.Fatalf("-types +schemas:\n%s", diff)
	}
	for name, goType := range types {
		inferred, err := jsonschema.ForType(goType, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[[]byte](): {Type: "string"}}})
		if err != nil {
			t.Fatal(err)
		}
		served, described := fields(doc, inferred, name, map[string]string{}), fields(doc, doc.Components.Schemas[name], name, map[string]string{})
		if diff := cmp.Diff(served, described); diff != "" {
			t.Errorf("-served +described:\n%s", diff)
		}
	}
}

func TestOnlyFailuresOfTheSandboxAreA500(t *testing.T) {
	var unexplained []sandbox.Code
	for _, name := range readDocument(t).Components.Schemas["Error"].Properties["code"].Enum {
		if code, _ := name.(string); statusOf(sandbox.Code(code)) == http.StatusInternalServerError {
			unexplained = append(unexplained, sandbox.Code(code))
		}
	}
	if diff := cmp.Diff([]sandbox.Code{sandbox.CodeFailed, sandbox.CodeLost}, unexplained); diff != "" {
		t.Error(diff)
	}
}
