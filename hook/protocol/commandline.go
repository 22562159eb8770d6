package protocol

import "strings"

// Arguments returns the argument vector that Docker would have been given, but for the
// repeated spaces that the runner has dropped from those of a container.
func (c Container) Arguments() []string {
	return SplitCommandLine(strings.Join(c.EntryPointArgs, " "))
}

// SplitCommandLine splits as .NET does when the runner starts a process: double
// quotes group, backslashes are special only before a double quote, and single
// quotes are ordinary.
func SplitCommandLine(line string) []string {
	var (
		args           []string
		arg            strings.Builder
		quoted, inside bool
	)
	for i := 0; i < len(line); i++ {
		c := line[i]
		if (c == ' ' || c == '\t') && !quoted {
			if inside {
				args = append(args, arg.String())
				arg.Reset()
			}
			inside = false
			continue
		}
		inside = true
		switch {
		case c == '\\':
			rest := strings.TrimLeft(line[i:], `\`)
			count := len(line) - i - len(rest)
			i += count - 1
			if !strings.HasPrefix(rest, `"`) {
				arg.WriteString(strings.Repeat(`\`, count))
				break
			}
			arg.WriteString(strings.Repeat(`\`, count/2))
			if count%2 == 1 {
				arg.WriteByte('"')
				i++
			}
		case c == '"' && quoted && strings.HasPrefix(line[i+1:], `"`):
			arg.WriteByte('"')
			i++
		case c == '"':
			quoted = !quoted
		default:
			arg.WriteByte(c)
		}
	}
	if inside {
		args = append(args, arg.String())
	}
	return args
}
