package httpapi

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"hermes-supervisor/internal/sandbox"
)

const (
	// anyMethod is the method of a route that takes them all.
	anyMethod = ""
	portsPath = "/v1/ports"
	proxyPath = portsPath + "/{port}/{path...}"
	// taskHeader names the task of a proxied request, and leaves the whole query to the program.
	taskHeader = "Hermes-Task"
)

// PortList is the answer of GET /v1/ports.
type PortList struct {
	Ports []sandbox.Port `json:"ports"`
}

func (s *Server) listPorts(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	ports, err := s.opts.Service.Ports(r.Context(), q.Get("task"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, PortList{Ports: append([]sandbox.Port{}, ports...)})
}

// proxyPort makes the request look to the program like one from inside the sandbox.
func (s *Server) proxyPort(w http.ResponseWriter, r *http.Request) error {
	port, err := sandbox.ParsePort(r.PathValue("port"))
	if err != nil {
		return err
	}
	task, rawQuery, taskParameter := r.Header.Get(taskHeader), r.URL.RawQuery, ""
	if task == "" {
		taskParameter, rawQuery = cutParameter(rawQuery, "task")
		if task, err = url.QueryUnescape(strings.TrimPrefix(taskParameter, "task=")); err != nil {
			return sandbox.Errorf(sandbox.CodeInvalid, "cannot read the parameter task: %w; percent-encode it", err)
		}
	}
	route := portsPath + "/" + r.PathValue("port")
	prefix := r.Header.Get(prefixHeader) + route
	s.forward(w, r, proxy{
		to: sandbox.Endpoint{Task: task, Port: port}, fail: WriteError,
		rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.Host, out.URL.RawQuery = localHost(port), rawQuery
			out.URL.Path, out.URL.RawPath = "/"+r.PathValue("path"), strings.TrimPrefix(r.URL.EscapedPath(), route)
			out.Header.Del("Authorization")
			out.Header.Del(taskHeader)
			out.Header.Del(prefixHeader)
			out.Header.Set("X-Forwarded-Prefix", prefix)
			// A WebSocket server compares the origin with the host.
			if origin, err := url.Parse(out.Header.Get("Origin")); err == nil && origin.Host == r.Host {
				out.Header.Set("Origin", "http://"+out.Host)
			}
		},
		respond: func(header http.Header) {
			// A browser that got here, through a proxy that adds the key, must not run the page as the API's origin.
			header.Add("Content-Security-Policy", "sandbox")
			if to, ok := localRedirect(header, port); ok && !strings.HasPrefix(to.Path, prefix+"/") {
				to.RawQuery = strings.Trim(taskParameter+"&"+to.RawQuery, "&")
				header.Set("Location", prefix+to.String())
			}
		},
	})
	return nil
}

// cutParameter takes the first name=value out of a query, and leaves the rest byte for byte.
func cutParameter(rawQuery, name string) (parameter, rest string) {
	parts := strings.Split(rawQuery, "&")
	for i, part := range parts {
		if strings.HasPrefix(part, name+"=") {
			return part, strings.Join(append(parts[:i], parts[i+1:]...), "&")
		}
	}
	return "", rawQuery
}
