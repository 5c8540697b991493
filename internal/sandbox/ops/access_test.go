package ops

import (
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestEveryOperationHasAnAccessRule(t *testing.T) {
	for op := range table {
		if access[op] == NoAccess {
			t.Errorf("%s has no rule in access.go", op)
		}
		check.Equal(t, sandbox.CodeOf(Call{Op: op}.Permit(WithAccess(t.Context(), NoAccess))), sandbox.CodePermission)
	}
	check.Equal(t, len(access), len(table))
}

func TestOnlyWhoHasAllProfilesListsThem(t *testing.T) {
	own, all := WithAccess(t.Context(), OwnProfile), WithAccess(t.Context(), AllProfiles)
	check.Must(t, Call{Op: List}.Permit(own))
	check.Must(t, Call{Op: List, All: true}.Permit(all))
	check.Equal(t, sandbox.CodeOf(Call{Op: List, All: true}.Permit(own)), sandbox.CodePermission)
	check.Equal(t, sandbox.CodeOf(NoAccess.Permit(all)), sandbox.CodePermission)
}
