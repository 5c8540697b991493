package sandbox

import (
	"hermes-supervisor/internal/sandbox/secrets"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// hideSecrets gives a command the placeholders of terminal.egress_secrets, whichever way their
// values came, and the roots that it must trust to use them.
func hideSecrets(s settings.Settings, asked *wire.Command) error {
	roots, err := secrets.SandboxRoots(s)
	if err != nil {
		return Errorf(CodeBadSettings, "%w", err)
	}
	if asked.Roots = string(roots); len(s.Hidden) == 0 {
		return nil
	}
	for _, variables := range [][]wire.Exact{asked.Configured, asked.Secrets, asked.Once} {
		for i, pair := range variables {
			variables[i] = wire.Exact(s.HideVariable(string(pair)))
		}
	}
	// A placeholder is no secret, so a variable that a command makes from one may carry over.
	for _, secret := range s.Hidden {
		asked.Configured = append(asked.Configured, wire.Exact(secret.Name+"="+secret.Placeholder))
	}
	return nil
}
