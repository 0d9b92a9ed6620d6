package notify

import (
	"fmt"
	"slices"
	"strings"
)

// Format is the shape of a post. The zero Format is JSON.
type Format string

// JSON has the events for programs. Each of the others has only text, as that service takes it.
const (
	JSON       Format = "json"
	Slack      Format = "slack"
	GoogleChat Format = "google-chat"
	Teams      Format = "teams"
	Discord    Format = "discord"
)

// ParseFormat takes any letter case.
func ParseFormat(text string) (Format, error) {
	format := Format(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains([]Format{JSON, Slack, GoogleChat, Teams, Discord}, format) {
		return "", fmt.Errorf("%q is no format: write json, slack, google-chat, teams or discord", text)
	}
	return format, nil
}

type discordMessage struct {
	Content         string   `json:"content"`
	AllowedMentions mentions `json:"allowed_mentions"`
}

type mentions struct {
	Parse []string `json:"parse"`
}

// card is what a Teams workflow takes: a message with one Adaptive Card.
type card struct {
	Type        string       `json:"type"`
	Attachments []attachment `json:"attachments"`
}

type attachment struct {
	ContentType string  `json:"contentType"`
	Content     element `json:"content"`
}

type element struct {
	Type    string    `json:"type"`
	Version string    `json:"version,omitempty"`
	Body    []element `json:"body,omitempty"`
	Inlines []element `json:"inlines,omitempty"`
	Text    string    `json:"text,omitempty"`
}

// newCard uses TextRuns, in which nothing is read as Markdown.
func newCard(text string) card {
	content := element{Type: "AdaptiveCard", Version: "1.2"}
	for line := range strings.SplitSeq(text, "\n") {
		content.Body = append(content.Body, element{Type: "RichTextBlock", Inlines: []element{{Type: "TextRun", Text: line}}})
	}
	return card{Type: "message", Attachments: []attachment{{ContentType: "application/vnd.microsoft.card.adaptive", Content: content}}}
}
