// Package suggest finds the valid name that a mistyped one was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"
)

// Near returns up to three of names that are close to word, the closest first.
func Near(word string, names []string) []string {
	word = strings.ToLower(word)
	if len(word) > 128 {
		return nil
	}
	costs := make(map[string]int)
	var near []string
	for _, name := range names {
		lower := strings.ToLower(name)
		cost := Distance(word, lower)
		if cost <= max(1, (len(word)+1)/3) || (min(len(word), len(lower)) >= 3 && (strings.Contains(lower, word) || strings.Contains(word, lower))) {
			costs[name] = cost
			near = append(near, name)
		}
	}
	slices.SortStableFunc(near, func(a, b string) int { return costs[a] - costs[b] })
	return near[:min(len(near), 3)]
}

// Hint returns `; did you mean "x"?`, to append to a message, or "" when nothing is close.
func Hint(word string, names []string) string {
	near := Near(word, names)
	if len(near) == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", near[0])
}

// Distance returns the edit distance from a to b, counting a swap of adjacent letters as one edit.
func Distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := last[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, last[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
