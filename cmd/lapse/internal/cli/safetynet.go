package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
	"github.com/kube-lapse/lapse/deleter/notify"
)

// notifyVariable keeps the address, which is a secret, out of the arguments.
const notifyVariable = "LAPSE_NOTIFY_URL"

// safetyNet holds the flags of "lapse run" that let people see a deletion coming and take it back.
type safetyNet struct {
	warnBefore, notifyURL, notifyFormat, archive, retention string
	channels                                                []string
	secrets                                                 bool
}

func (s *safetyNet) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.warnBefore, "warn-before", "0", "warn this long before each deletion, as in 1h or 2d, or 0 for never")
	flags.StringVar(&s.notifyURL, "notify-url", "", "post warnings, deletions and tripped breakers to this webhook (default: $"+notifyVariable+")")
	flags.StringVar(&s.notifyFormat, "notify-format", string(notify.JSON), "the shape of those posts: json, slack, google-chat, teams or discord")
	flags.StringSliceVar(&s.channels, "notify-channel", nil, "a channel that Namespaces can pick, as NAME or NAME=FORMAT, whose address is in $"+notifyVariable+"_NAME")
	flags.StringVar(&s.archive, "archive", "", "store each object in this folder or s3://bucket/prefix before deleting it")
	flags.BoolVar(&s.secrets, "archive-secrets", false, "archive Secrets too, unencrypted")
	flags.StringVar(&s.retention, "archive-retention", "30d", "remove the archive's entries after this long, or never")
}

func (s *safetyNet) fill(ctx context.Context, config *engine.Config, flags *pflag.FlagSet) (err error) {
	if config.WarnBefore, err = parseSpan("--warn-before", s.warnBefore); err != nil {
		return err
	} else if config.WarnBefore == decide.Forever {
		config.WarnBefore = 0
	}
	if config.Channels, err = s.readChannels(config.Log); err != nil {
		return err
	}
	switch config.Archiving.Retention, err = parseSpan("--archive-retention", s.retention); {
	case err != nil:
		return err
	case config.Archiving.Retention == 0:
		return fmt.Errorf("--archive-retention is %q: give a time such as 30d, or never", s.retention)
	// An unset variable in a script must not turn the archive off.
	case strings.TrimSpace(s.archive) == "" && (flags.Changed("archive") || s.secrets || flags.Changed("archive-retention")):
		return errors.New("--archive is empty: give it a folder or s3://bucket/prefix, or leave out the archive's flags")
	case s.archive == "" || config.DryRun:
		return nil
	}
	config.Archiving.Secrets = s.secrets
	config.Archiving.Archive, err = openArchive(ctx, s.archive, true)
	return err
}

func isAddress(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "https" || address.Scheme == "http") && address.Host != ""
}

// readChannels lets a team's channel lack its address, as one Secret must not stop the whole install.
func (s *safetyNet) readChannels(log *slog.Logger) (channels []notify.Channel, err error) {
	usual := notify.Channel{URL: strings.TrimSpace(cmp.Or(s.notifyURL, os.Getenv(notifyVariable)))}
	if usual.Format, err = notify.ParseFormat(s.notifyFormat); err != nil {
		return nil, fmt.Errorf("--notify-format: %w", err)
	} else if usual.URL != "" && !isAddress(usual.URL) {
		return nil, errors.New("--notify-url or " + notifyVariable + " is no address: give the webhook's, which begins with https://")
	} else if usual.URL != "" {
		channels = append(channels, usual)
	}
	for _, text := range s.channels {
		name, format, _ := strings.Cut(text, "=")
		channel := notify.Channel{Name: notify.ChannelName(name)}
		if len(validation.IsDNS1123Label(channel.Name)) > 0 { // it is not quoted, as it may be an address
			return nil, errors.New("--notify-channel has a name that is not of letters, digits and dashes: write it as in shop=slack, and put the address in " + notifyVariable + "_SHOP")
		} else if slices.ContainsFunc(channels, func(other notify.Channel) bool { return other.Name == channel.Name }) {
			return nil, fmt.Errorf("--notify-channel has %s twice", channel.Name)
		} else if isAddress(format) {
			return nil, fmt.Errorf("--notify-channel %s has an address in the place of its format: put that in a variable that begins with %s_", channel.Name, notifyVariable)
		} else if channel.Format, err = notify.ParseFormat(cmp.Or(format, s.notifyFormat)); err != nil {
			return nil, fmt.Errorf("--notify-channel %s: %w", channel.Name, err)
		}
		variable := notifyVariable + "_" + strings.ToUpper(strings.ReplaceAll(channel.Name, "-", "_"))
		if channel.URL = strings.TrimSpace(os.Getenv(variable)); !isAddress(channel.URL) {
			channel.URL = ""
			log.Warn(fmt.Sprintf("%s posts nothing, as %s has no address: put one in its Secret, and restart lapse", channel, variable))
		}
		channels = append(channels, channel)
	}
	return channels, nil
}

func openArchive(ctx context.Context, location string, create bool) (*archive.Archive, error) {
	opened, err := archive.Open(ctx, location, create)
	if err != nil {
		return nil, fmt.Errorf("--archive cannot be opened: %w", err)
	}
	return opened, nil
}

// parseSpan reads a flag as the TTL label reads a duration, or never.
func parseSpan(flag, text string) (time.Duration, error) {
	span, err := decide.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s: %q %w", flag, text, err)
	}
	return span, nil
}
