package verbs

import "strings"

// Advise rewrites the commands in one of our messages for a site with an `app:`. It says
// hermesctl wherever hermes would go to the agent.
func Advise(text string) string {
	const program = "hermes "
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, program)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		startsWord := before == "" || strings.ContainsAny(before[len(before)-1:], " \n'\"(`")
		if startsWord && missesUs(after) {
			out.WriteString("hermesctl ")
		} else {
			out.WriteString(program)
		}
		text = after
	}
}

// missesUs reports whether text begins with one of our commands that `hermes` would give to the app.
func missesUs(text string) bool {
	if end := strings.IndexAny(text, "\n'\"`);,"); end >= 0 {
		text = text[:end]
	}
	args := strings.Fields(text)
	words := Words(args)
	return len(words) > 0 && (Ours(words[0]) || words[0] == "--help") && ForApp(args, false)
}
