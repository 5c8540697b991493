// Package remote carries sandbox.Service over a sandbox server's socket: one upgraded HTTP
// connection for each call, with exact bytes, standard input and a terminal.
package remote

import (
	"encoding/json"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

func sendJSON[T ops.Answer | sandbox.Size](conn *frame.Conn, kind frame.Kind, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return conn.Send(kind, payload)
}
