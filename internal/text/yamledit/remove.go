package yamledit

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Remove returns the file without the items of the list at path whose text matches, and false if
// no list is there. A list that loses its last item stays, as [].
func Remove(data []byte, path []string, matches func(text string) bool) (edited []byte, isList bool, err error) {
	d, err := parse(data)
	if err != nil {
		return nil, false, err
	}
	at, err := d.find(path)
	if err != nil || at.depth < len(path) || at.value.Kind != yaml.SequenceNode {
		return nil, false, err
	}
	lines, before := slices.Clone(d.lines), len(at.value.Content)
	for i, item := range slices.Backward(slices.Clone(at.value.Content)) {
		if item.Kind != yaml.ScalarNode || !matches(item.Value) {
			continue
		}
		at.value.Content = slices.Delete(at.value.Content, i, i+1)
		if item.Line <= len(lines) {
			lines = slices.Delete(lines, item.Line-1, item.Line)
		}
	}
	switch {
	case len(at.value.Content) == before:
		return data, true, nil
	case len(at.value.Content) == 0 || at.value.Style&yaml.FlowStyle != 0:
		lines = d.setLines(at, nil, at.value)
	}
	edited, err = d.result(lines)
	return edited, true, err
}
