package privilege

import (
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/safefile"
)

// updateAccounts writes the service user's ids and groups into the account files, for git, ssh and `docker
// exec -u NAME`. The supervisor itself does not need them there, so a failure is ignored: the root may be
// read-only, or the files mounted from the host.
func updateAccounts(files identity.Accounts, account, user identity.Identity) {
	editTable(files.Passwd, func(rows table) table { return withUser(rows, user) })
	editTable(files.Group, func(rows table) table { return withGroups(rows, account.GID, user) })
}

// table is an account file: a row for each line, split at the colons.
type table [][]string

const (
	nameField = 0
	idField   = 2
	// In passwd this field is the user's gid; in group, the members.
	fourthField = 3
)

func (t table) find(field int, value string) []string {
	for _, row := range t {
		if len(row) > fourthField && row[field] == value {
			return row
		}
	}
	return nil
}

func editTable(path string, edit func(table) table) {
	before, err := safefile.Read(path)
	if err != nil {
		return
	}
	var rows table
	for line := range strings.Lines(string(before)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	var after strings.Builder
	for _, row := range edit(rows) {
		after.WriteString(strings.Join(row, ":") + "\n")
	}
	if after.String() != string(before) {
		_ = safefile.Write(path, []byte(after.String()), 0o644) // See updateAccounts for why the error is ignored.
	}
}

func withUser(rows table, user identity.Identity) table {
	uid, gid := strconv.Itoa(user.UID), strconv.Itoa(user.GID)
	if row := rows.find(nameField, user.Name); row != nil {
		row[idField], row[fourthField] = uid, gid
	} else if rows.find(idField, uid) == nil {
		rows = append(rows, []string{user.Name, "*", uid, gid, "", user.Home, "/bin/sh"})
	}
	return rows
}

func withGroups(rows table, formerGID int, user identity.Identity) table {
	if own := rows.find(nameField, user.Name); own != nil && own[idField] == strconv.Itoa(formerGID) {
		own[idField] = strconv.Itoa(user.GID)
	}
	for _, group := range user.Groups {
		gid := strconv.Itoa(group)
		row := rows.find(idField, gid)
		if row == nil {
			row = []string{"host-" + gid, "x", gid, ""}
			rows = append(rows, row)
		}
		if group != user.GID && !slices.Contains(strings.Split(row[fourthField], ","), user.Name) {
			row[fourthField] = strings.TrimPrefix(row[fourthField]+","+user.Name, ",")
		}
	}
	return rows
}
