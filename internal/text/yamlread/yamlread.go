// Package yamlread is the one way in which YAML is parsed. Aliases let a small file stand for a
// huge or endless tree, so it refuses such a file before anything walks it.
package yamlread

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// A node weighs nodeWeight and the length of its text. All of a file's aliases may stand for maxAliased.
const (
	nodeWeight = 16
	maxAliased = 16 << 20
)

// AliasError says that a file is too large once its aliases are expanded.
type AliasError struct{ Line int }

func (e *AliasError) Error() string {
	return fmt.Sprintf("line %d: too large or too deeply nested once its aliases are expanded; use fewer of them", e.Line)
}

// Documents parses text into its document nodes. Walk them, and do not call their Decode, whose
// time grows with the square of a map's size.
func Documents(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	s := scale{anchors: map[*yaml.Node]int{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if _, err := s.weigh(document); err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// scale measures expanded trees without expanding them.
type scale struct {
	anchors map[*yaml.Node]int
	aliased int
}

func (s *scale) weigh(node *yaml.Node) (int, error) {
	if node.Kind == yaml.AliasNode {
		// An anchor that has no weight yet contains this alias.
		weight, known := s.anchors[node.Alias]
		if s.aliased += weight; !known || s.aliased > maxAliased {
			return 0, &AliasError{Line: node.Line}
		}
		return weight, nil
	}
	total := nodeWeight + len(node.Value)
	for _, child := range node.Content {
		weight, err := s.weigh(child)
		if err != nil {
			return 0, err
		}
		total += weight
	}
	if node.Anchor != "" {
		s.anchors[node] = total
	}
	return total, nil
}
