package notify

import (
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// maxLines keeps the text within what chat services show.
const maxLines = 20

// message is the body of a post in the format JSON.
type message struct {
	Text    string  `json:"text"`
	Events  []Event `json:"events"`
	Dropped int     `json:"dropped,omitempty"`
}

func (m message) encode(format Format) ([]byte, error) {
	switch format {
	case Slack, GoogleChat:
		return json.Marshal(map[string]string{"text": m.summary(4000, asCode)})
	case Teams:
		return json.Marshal(newCard(m.summary(4000, asText)))
	case Discord:
		return json.Marshal(discordMessage{Content: m.summary(2000, func(text string) string { return "`" + asText(text) + "`" }), AllowedMentions: mentions{Parse: []string{}}})
	default:
		m.Text = m.summary(1<<20, asCode)
		return json.Marshal(m)
	}
}

// summary has at most that many bytes, and so characters. quote is applied to what users have written.
func (m message) summary(limit int, quote func(string) string) string {
	const totals = 200 // the room for the last two lines
	counts := map[Kind]int{}
	var lines []string
	for i, event := range m.Events {
		if counts[event.Kind]++; i != len(lines) || i >= maxLines {
			continue
		}
		if line := event.line(quote); len(line) < limit-totals {
			lines, limit = append(lines, line), limit-len(line)-1
		}
	}
	if more := len(m.Events) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more. In all: %d deleted, %d about to be, %d breakers tripped.", more, counts[Deleted], counts[Warning], counts[Tripped]))
	}
	if m.Dropped > 0 {
		lines = append(lines, fmt.Sprintf("%d more did not fit the queue. The audit trail has them.", m.Dropped))
	}
	return strings.Join(lines, "\n")
}

func (e Event) line(quote func(string) string) string {
	object := quote(e.Resource + " " + path.Join(e.Namespace, e.Name))
	switch e.Kind {
	case Warning:
		line := fmt.Sprintf("lapse will delete %s at %s by %s", object, e.Deadline.Format(time.RFC3339), quote(e.Rule))
		if e.With != "" {
			line += ", with " + quote(e.With)
		}
		if e.Command != "" {
			line += ". To put that off: " + quote(e.Command)
		}
		return line
	case Tripped:
		return fmt.Sprintf("lapse has stopped %s: %s", quote(e.Rule), e.Detail)
	default:
		return fmt.Sprintf("lapse deleted %s by %s", object, quote(e.Rule))
	}
}

// asText keeps a name on one line, and inside the marks of code.
func asText(text string) string {
	quoted := strconv.Quote(fmt.Sprintf("%.400s", text))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], "`", "'")
}

// asCode keeps a name from becoming a mention or a link.
func asCode(text string) string {
	return "`" + strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(asText(text)) + "`"
}
