// Package naming derives the names of folders, labels and containers from those of profiles and tasks.
package naming

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// Clean makes a name fit for a label and a folder. A name that has to change gets a hash of the
// original, so that two names stay two. Cleaning a clean name leaves it as it is.
func Clean(name string) string {
	const most, suffix = 63, 12
	clean := strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '-' {
			return c
		}
		return '_'
	}, name)
	if clean == name && len(name) <= most && strings.Trim(name, ".") != "" {
		return name
	}
	return clean[:min(len(clean), most-suffix-1)] + "-" + Hash(name)[:suffix]
}

// Hash is 16 hex digits that stand for these strings in this order. Names and labels on existing
// containers come from it, so it must never change.
func Hash(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = fmt.Appendf(joined, "%d:%s", len(part), part)
	}
	sum := sha256.Sum256(joined)
	return hex.EncodeToString(sum[:8])
}
