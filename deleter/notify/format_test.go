package notify

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/metrics"
)

// services has a stand-in for each, which returns the text that it would show, or nothing for a post that it refuses.
func services() map[Format]func(body string) string {
	within := func(text string, limit int) string {
		if utf8.RuneCountInString(text) > limit {
			return ""
		}
		return text
	}
	onlyText := func(body string) string {
		var post struct{ Text string }
		strict := json.NewDecoder(strings.NewReader(body))
		if strict.DisallowUnknownFields(); strict.Decode(&post) != nil || strings.Contains(post.Text, "<") {
			return ""
		}
		return within(post.Text, 4000)
	}
	return map[Format]func(string) string{
		Slack: onlyText, GoogleChat: onlyText,
		Discord: func(body string) string {
			var post struct {
				Content  string
				Mentions struct{ Parse []string } `json:"allowed_mentions"`
			}
			if json.Unmarshal([]byte(body), &post) != nil || post.Mentions.Parse == nil || len(post.Mentions.Parse) > 0 {
				return ""
			}
			return within(post.Content, 2000)
		},
		Teams: func(body string) (shown string) {
			var post card
			if json.Unmarshal([]byte(body), &post) != nil || len(body) > 28_000 || !strings.HasPrefix(body, `{"type":"message","attachments":[{"contentType":"application/vnd.microsoft.card.adaptive","content":{"type":"AdaptiveCard"`) {
				return ""
			}
			for _, block := range post.Attachments[0].Content.Body {
				shown += block.Inlines[0].Text
			}
			return shown
		},
	}
}

func TestEachServiceTakesItsOwnFormatAndNotTheDefault(t *testing.T) {
	for service, show := range services() {
		for format, taken := range map[Format]bool{service: true, JSON: false} {
			shown := make(chan string, 1)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body) // half a body is refused
				text := show(string(body))
				if shown <- text; text == "" {
					w.WriteHeader(http.StatusBadRequest)
				}
			}))
			t.Cleanup(server.Close)
			n := New(Config{Channel: Channel{URL: server.URL, Format: format}, Clock: clock.RealClock{}, Outcomes: metrics.New(prometheus.NewRegistry()).Notifications, Log: slog.New(slog.DiscardHandler)})
			for range maxBatch {
				n.Send(NewEvent(Deleted, decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{Name: "@everyone" + strings.Repeat("<", 240)}, nil), decide.Verdict{Rule: decide.LabelRule()}))
			}
			_, err := n.flush(t.Context(), time.Minute)
			require.Equal(t, taken, err == nil, "%s to %s: %v", format, service, err)
			if taken {
				assert.Regexp(t, "(?s)^lapse deleted .*@everyone.*In all: 1000 deleted", <-shown)
			}
		}
	}
}
