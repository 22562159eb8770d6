package notice

import (
	"strings"
	"unicode"
)

// Plain makes untrusted text one printable line of at most limit characters.
func Plain(text string, limit int) string {
	var line []rune
	for _, r := range text {
		if len(line) == limit {
			line[limit-1] = '…'
			break
		}
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			r = ' '
		}
		line = append(line, r)
	}
	return strings.TrimSpace(string(line))
}
