package decide

import (
	"strconv"
	"strings"
)

// Printable escapes what a terminal would act on, line breaks too.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if quoted := strconv.QuoteRune(r); strconv.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(quoted[1 : len(quoted)-1])
		}
	}
	return escaped.String()
}
