package settings

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"hermes-supervisor/internal/text/suggest"
)

// maxMistakes bounds the length of an error.
const maxMistakes = 5

// maxKeyLength bounds the work of comparing names. What is longer is no attempt at a key.
const maxKeyLength = 128

// mistake is the error for a protective key that is not in force as written.
func mistake(where, format string, args ...any) error {
	return fmt.Errorf("%s: %s (commands are refused until then, because that setting protects)", where, fmt.Sprintf(format, args...))
}

// spelling is a name without its case and punctuation. Its stem also lacks a prefix that many keys share.
type spelling struct{ full, stem string }

func spell(name string) spelling {
	full := strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, name)
	full = strings.TrimPrefix(full, "terminal")
	return spelling{full, strings.TrimPrefix(strings.TrimPrefix(full, "docker"), "container")}
}

type spelledKey struct {
	key
	spelling
}

var protectiveKeys = sync.OnceValue(func() (all []spelledKey) {
	for _, k := range keys() {
		if k.role == protective {
			all = append(all, spelledKey{k, spell(k.name)})
		}
	}
	return all
})

// isTypo reports whether typed is name, but for about one slip in five letters.
func isTypo(typed, name string) bool {
	most := min(1+len(name)/7, 3)
	return max(len(typed)-len(name), len(name)-len(typed)) <= most && suggest.Distance(typed, name) <= most
}

// resembles finds the protective key of which typed is a misspelling.
func resembles(typed string) (key, bool) {
	return findProtective(typed, func(t, k spelling) bool { return isTypo(t.full, k.full) })
}

// resemblesLoosely is for a name that is surely meant for the sandbox. It also takes a part of a
// key, such as "network" or "docker_net", and more than a key, such as "network_mode".
func resemblesLoosely(typed string) (key, bool) {
	return findProtective(typed, func(t, k spelling) bool {
		part := len(t.stem) >= 3 && strings.HasPrefix(k.stem, t.stem) || len(t.stem) >= 4 && strings.HasSuffix(k.stem, t.stem)
		return part || strings.Contains(t.full, k.stem) || isTypo(t.full, k.full) || isTypo(t.stem, k.stem)
	})
}

func findProtective(typed string, alike func(typed, key spelling) bool) (key, bool) {
	t := spell(typed)
	for _, k := range protectiveKeys() {
		if alike(t, k.spelling) && (t.full == k.full || !meansAnotherKey(t)) {
			return k.key, true
		}
	}
	return key{}, false
}

// meansAnotherKey knows the settings of the agent's other backends, and misspelt keys that do not protect.
func meansAnotherKey(typed spelling) bool {
	near := func(name string) bool { return suggest.Distance(typed.full, spell(name).full) <= 1 }
	otherBackends := []string{"daytona", "local", "modal", "singularity", "ssh", "vercel"}
	return len(typed.full) > maxKeyLength || slices.ContainsFunc(otherBackends, func(prefix string) bool { return strings.HasPrefix(typed.full, prefix) }) ||
		slices.ContainsFunc(agentsKeys(), near) ||
		slices.ContainsFunc(keys(), func(k key) bool { return k.role == ordinary && near(k.name) })
}

func (k key) accepts(in input) bool { return k.assign(new(Settings), in) == nil }

func (k key) isDefault(s *Settings) bool {
	defaults := Defaults(s.home)
	return bytes.Equal(k.encode(s), k.encode(&defaults))
}

// undoes reports whether the later of a key's two values takes back what the first asked for.
func (k key) undoes(first, later input) bool {
	before, after := Defaults(""), Defaults("")
	if k.assign(&before, first) != nil {
		return true
	}
	return !k.isDefault(&before) && (k.assign(&after, later) != nil || !bytes.Equal(k.encode(&before), k.encode(&after)))
}
