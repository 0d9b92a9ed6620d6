package notify

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// maxLines keeps the text within what chat services show.
const maxLines = 20

// message is the body of a post. Chat services show Text, and pass over the rest.
type message struct {
	Text    string  `json:"text"`
	Events  []Event `json:"events"`
	Dropped int     `json:"dropped,omitempty"`
}

func (m message) summary() string {
	counts := map[Kind]int{}
	var lines []string
	for i, event := range m.Events {
		if counts[event.Kind]++; i < maxLines {
			lines = append(lines, event.line())
		}
	}
	if len(m.Events) > maxLines {
		lines = append(lines, fmt.Sprintf("… and %d more. In all: %d deleted, %d about to be, %d breakers tripped.",
			len(m.Events)-maxLines, counts[Deleted], counts[Warning], counts[Tripped]))
	}
	if m.Dropped > 0 {
		lines = append(lines, fmt.Sprintf("%d more did not fit the queue. The audit trail has them.", m.Dropped))
	}
	return strings.Join(lines, "\n")
}

func (e Event) line() string {
	object := asCode(e.Resource + " " + path.Join(e.Namespace, e.Name))
	switch e.Kind {
	case Warning:
		return fmt.Sprintf("lapse will delete %s at %s by %s", object, e.Deadline.Format(time.RFC3339), asCode(e.Rule))
	case Tripped:
		return fmt.Sprintf("lapse has stopped %s: %s", asCode(e.Rule), e.Detail)
	default:
		return fmt.Sprintf("lapse deleted %s by %s", object, asCode(e.Rule))
	}
}

// asCode keeps a name from becoming a mention, a link or another line.
func asCode(text string) string {
	quoted := strconv.Quote(fmt.Sprintf("%.400s", text))
	return "`" + strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'").Replace(quoted[1:len(quoted)-1]) + "`"
}
