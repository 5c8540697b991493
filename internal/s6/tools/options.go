package tools

import (
	"strconv"
	"strings"
	"time"
)

// option is one letter of a command line, with its value if it takes one.
type option struct {
	letter byte
	value  string
}

// parseOptions reads options as getopt does, in order and up to the first other word. In letters,
// a colon follows each that takes a value.
func parseOptions(args []string, letters string) (options []option, rest []string, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0][1:]
		if args = args[1:]; word == "-" {
			break
		}
		for word != "" {
			o := option{letter: word[0]}
			at := strings.IndexByte(letters, o.letter)
			switch word = word[1:]; {
			case at < 0 || o.letter == ':':
				return nil, nil, errUsage
			case !strings.HasPrefix(letters[at+1:], ":"):
			case word != "":
				o.value, word = word, ""
			case len(args) > 0:
				o.value, args = args[0], args[1:]
			default:
				return nil, nil, errUsage
			}
			options = append(options, o)
		}
	}
	return options, args, nil
}

func (o option) number() (int, error) {
	n, err := strconv.ParseUint(o.value, 10, 31)
	if err != nil {
		return 0, errUsage
	}
	return int(n), nil
}

func (o option) millis() (time.Duration, error) {
	n, err := o.number()
	return time.Duration(n) * time.Millisecond, err
}
