package httpapi

import (
	"net/http"

	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

// access has the rule of each route. A route that is not here is refused.
var access = map[string]ops.Access{
	"GET " + healthPath:        ops.OwnProfile,
	"POST /v1/exec":            ops.OwnProfile,
	"GET /v1/jobs":             ops.OwnProfile,
	"GET /v1/jobs/{id}":        ops.OwnProfile,
	"DELETE /v1/jobs/{id}":     ops.OwnProfile,
	"GET /v1/jobs/{id}/output": ops.OwnProfile,
	"POST /v1/jobs/{id}/input": ops.OwnProfile,
	"GET /v1/jobs/{id}/screen": ops.OwnProfile,
	"GET /v1/jobs/{id}/attach": ops.OwnProfile,
	"GET /v1/files":            ops.OwnProfile,
	"PUT /v1/files":            ops.OwnProfile,
	"DELETE /v1/files":         ops.OwnProfile,
	"POST /v1/patch":           ops.OwnProfile,
	"GET /v1/search":           ops.OwnProfile,
	"GET /v1/tar":              ops.OwnProfile,
	"PUT /v1/tar":              ops.OwnProfile,
	"GET /v1/ports":            ops.OwnProfile,
	"GET /v1/links":            ops.OwnProfile,
	"POST /v1/links":           ops.OwnProfile,
	"DELETE /v1/links/{which}": ops.OwnProfile,
	"GET /v1/tasks":            ops.OwnProfile,
	"GET /v1/sandbox":          ops.OwnProfile,
	"DELETE /v1/sandbox":       ops.OwnProfile,
	"GET " + statsPath:         ops.OwnProfile,
	"POST " + frame.Path:       ops.OwnProfile, // Each call on it has a rule too.
	"GET /openapi.json":        ops.OwnProfile,
	"POST /mcp":                ops.OwnProfile,

	anyMethod + " " + proxyPath: ops.OwnProfile,

	"GET /v1/checkpoints":               ops.OwnProfile,
	"POST /v1/checkpoints":              ops.OwnProfile,
	"DELETE /v1/checkpoints/{id}":       ops.OwnProfile,
	"GET /v1/checkpoints/{id}/diff":     ops.OwnProfile,
	"POST /v1/checkpoints/{id}/restore": ops.OwnProfile,
	"POST /v1/sandbox/fork":             ops.OwnProfile,
}

func (rt route) guarded() handler {
	needed := access[rt.method+" "+rt.path]
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := needed.Permit(r.Context()); err != nil {
			return err
		}
		return rt.handle(w, r)
	}
}
