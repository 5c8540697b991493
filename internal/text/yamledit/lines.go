package yamledit

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The edits in this file assume YAML's usual block style. For other styles they produce lines with the wrong
// meaning; document.result detects that, and encodes the tree instead.

// setLines returns the lines with value set at the place, or nested below it if keys are missing.
func (d *document) setLines(at place, missing []string, value *yaml.Node) []string {
	if len(missing) == 0 {
		line := indent(at.key.Column-1) + inline(at.key) + ": " + inline(value)
		if comment := cmp.Or(at.value.LineComment, at.key.LineComment); comment != "" {
			line += " " + comment
		}
		return d.replace(at, line)
	}
	column := 0
	if len(at.value.Content) > 0 {
		column = at.value.Content[0].Column - 1
	} else if at.key != nil {
		column = at.key.Column + 1
	}
	var added []string
	for i, name := range missing {
		added = append(added, indent(column+2*i)+inline(Text(name))+":")
	}
	added[len(added)-1] += " " + inline(value)
	if at.key == nil {
		return slices.Concat(d.lines, added)
	}
	if len(at.value.Content) == 0 && (at.value.Value != "" || at.value.Kind == yaml.MappingNode) {
		// Remove the "null" or "{}" first.
		comment := cmp.Or(at.value.LineComment, at.key.LineComment)
		head := strings.TrimRight(indent(at.key.Column-1)+inline(at.key)+": "+comment, " ")
		return d.replace(at, slices.Insert(added, 0, head)...)
	}
	return slices.Insert(slices.Clone(d.lines), d.end(at), added...)
}

// replace swaps an entry's lines for others. Comment lines among them stay.
func (d *document) replace(at place, with ...string) []string {
	start, end := at.key.Line-1, d.end(at)
	if !isBlockText(at.value) {
		for _, line := range d.lines[start:end] {
			if isComment(line) {
				with = append(with, line)
			}
		}
	}
	return slices.Concat(d.lines[:start], with, d.lines[end:])
}

// end returns the index after an entry's last line. Trailing comments belong to the next entry.
func (d *document) end(at place) int {
	end := max(at.limit, at.key.Line)
	for end > at.key.Line && (isComment(d.lines[end-1]) || strings.TrimSpace(d.lines[end-1]) == "") {
		end--
	}
	return end
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

func isBlockText(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

func indent(columns int) string { return strings.Repeat(" ", columns) }

// inline writes a node on one line, without its comments.
func inline(node *yaml.Node) string {
	bare := *node
	bare.HeadComment, bare.LineComment, bare.FootComment = "", "", ""
	if bare.Kind != yaml.ScalarNode {
		bare.Style = yaml.FlowStyle
	}
	text, _ := encode(&bare) // On an error the text is empty, which document.result detects.
	return strings.TrimSpace(string(text))
}
