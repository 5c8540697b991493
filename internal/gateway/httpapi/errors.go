package httpapi

import (
	"net/http"

	"hermes-supervisor/internal/sandbox"
)

// These error codes belong to the API. Package sandbox defines the others.
const (
	CodeUnauthorized sandbox.Code = "unauthorized"
	CodeNoRoute      sandbox.Code = "unknown_route"
	CodeWrongMethod  sandbox.Code = "method_not_allowed"
	CodeTooSlow      sandbox.Code = "request_timeout"
	CodeBusy         sandbox.Code = "too_many_commands"
	CodeKeyReused    sandbox.Code = "idempotency_key_reused"
	CodeResultGone   sandbox.Code = "result_gone"

	CodeTooManyConnections sandbox.Code = "too_many_connections"
)

// Error is the body of every answer that is not a success.
type Error struct {
	Code    sandbox.Code `json:"code"`
	Message string       `json:"message"`
}

func errorBody(err error) Error { return Error{Code: sandbox.CodeOf(err), Message: err.Error()} }

func (e Error) err() error { return &sandbox.Error{Code: e.Code, Message: e.Message} }

// WriteError answers with an error's status, code and message.
func WriteError(w http.ResponseWriter, err error) {
	body := errorBody(err)
	if body.Code == CodeBusy || body.Code == CodeTooManyConnections || body.Code == sandbox.CodeClosed {
		w.Header().Set("Retry-After", "1")
	}
	_ = writeJSON(w, statusOf(body.Code), body)
}

func statusOf(code sandbox.Code) int {
	switch code {
	case sandbox.CodeInvalid, sandbox.CodeBadWorkdir:
		return http.StatusBadRequest
	case CodeUnauthorized:
		return http.StatusUnauthorized
	case sandbox.CodePermission:
		return http.StatusForbidden
	case CodeNoRoute, sandbox.CodeNotFound, sandbox.CodeNoSandbox:
		return http.StatusNotFound
	case CodeWrongMethod:
		return http.StatusMethodNotAllowed
	case CodeTooSlow:
		return http.StatusRequestTimeout
	case sandbox.CodeIsFolder, sandbox.CodeNotFolder, sandbox.CodeNotEmpty, sandbox.CodeOutdated, sandbox.CodeMismatch:
		return http.StatusConflict
	case sandbox.CodeNoInput, sandbox.CodeNoTerminal, sandbox.CodeExists, sandbox.CodeDamaged:
		return http.StatusConflict
	case CodeResultGone:
		return http.StatusGone
	case sandbox.CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case CodeKeyReused:
		return http.StatusUnprocessableEntity
	case CodeBusy, CodeTooManyConnections, sandbox.CodeTooManyTasks, sandbox.CodeTooManyLinks:
		return http.StatusTooManyRequests
	case sandbox.CodeBadSettings, sandbox.CodeNoEngine, sandbox.CodeNoImage, sandbox.CodeClosed:
		return http.StatusServiceUnavailable
	case sandbox.CodeNoListener, sandbox.CodePaused:
		return http.StatusConflict
	case sandbox.CodePortClosed, sandbox.CodePortFailed:
		return http.StatusBadGateway
	case sandbox.CodeNoSpace, sandbox.CodeStoreFull:
		return http.StatusInsufficientStorage
	default:
		return http.StatusInternalServerError
	}
}
