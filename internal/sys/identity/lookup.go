package identity

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/moby/sys/user"

	"hermes-supervisor/internal/text/suggest"
)

// Accounts names a pair of account files.
type Accounts struct{ Passwd, Group string }

// System returns the system's account files.
func System() Accounts { return Accounts{Passwd: "/etc/passwd", Group: "/etc/group"} }

// Lookup resolves USER or USER:GROUP, each a name or a number, in the system's account files.
func Lookup(spec string) (Identity, error) { return System().Lookup(spec) }

// Lookup resolves USER or USER:GROUP, each a name or a number. A group that is given is the only
// group. A uid with no account has that number as its name and its gid, and / as its home.
func (a Accounts) Lookup(spec string) (Identity, error) {
	userWord, groupWord, _ := strings.Cut(spec, ":")
	userWord, groupWord = strings.TrimSpace(userWord), strings.TrimSpace(groupWord)
	id, err := a.findUser(userWord)
	if err != nil {
		return Identity{}, err
	}
	groups, err := user.ParseGroupFile(a.Group)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Identity{}, fmt.Errorf("cannot read the groups: %w", err)
	}
	if groupWord != "" {
		if id.GID, err = a.findGroup(groupWord, groups); err != nil {
			return Identity{}, err
		}
		groups = nil
	}
	id.Groups = []int{id.GID}
	for _, group := range groups {
		if slices.Contains(group.List, id.Name) && !slices.Contains(id.Groups, group.Gid) {
			id.Groups = append(id.Groups, group.Gid)
		}
	}
	return id, nil
}

func (a Accounts) findUser(word string) (Identity, error) {
	users, err := user.ParsePasswdFile(a.Passwd)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Identity{}, fmt.Errorf("cannot read the users: %w", err)
	}
	// An image made from scratch has no account files, and still has root.
	users = append(users, user.User{Name: "root"})
	uid, numeric := parseID(word)
	var names []string
	for _, u := range users {
		if u.Name == "" || u.Name[0] == '#' {
			continue
		}
		if (numeric && u.Uid == uid) || (!numeric && u.Name == word) {
			return Identity{Name: u.Name, Home: cmp.Or(u.Home, "/"), UID: u.Uid, GID: u.Gid}, nil
		}
		names = append(names, u.Name)
	}
	if numeric {
		return Identity{Name: word, Home: "/", UID: uid, GID: uid}, nil
	}
	return Identity{}, unknown("user", word, a.Passwd, names)
}

func (a Accounts) findGroup(word string, groups []user.Group) (int, error) {
	if gid, numeric := parseID(word); numeric {
		return gid, nil
	}
	var names []string
	for _, group := range append(groups, user.Group{Name: "root"}) {
		if group.Name == word {
			return group.Gid, nil
		}
		names = append(names, group.Name)
	}
	return 0, unknown("group", word, a.Group, names)
}

func unknown(kind, word, file string, names []string) error {
	return fmt.Errorf("unknown %s %q: not in %s%s", kind, word, file, cmp.Or(suggest.Hint(word, names), "; add it there, or give a number"))
}
