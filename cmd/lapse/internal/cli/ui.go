//go:build !noui

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/ui"
)

type uiCommand struct {
	*cobra.Command
	kube             *kube
	address, archive string
	readOnly         bool
}

func newUICommand() *cobra.Command {
	c := &uiCommand{Command: &cobra.Command{
		Use:   "ui",
		Short: "See what goes when in a browser, and act on it",
		Long: `Serve a page on this machine that shows what goes when, and lets you extend, protect, pause and restore.
It goes by your own credentials. The first line of output is the address to open, which has a secret for this run.`,
		Example: `  lapse ui
  lapse ui -n previews --read-only
  lapse ui --archive s3://lapse/ci`,
		Args: cobra.NoArgs,
	}}
	c.kube = newKube(c.Command).withController(c.Command)
	c.Flags().BoolVarP(&c.kube.allNamespaces, "all-namespaces", "A", false, "all namespaces (default: that, if you may list Pods in all, and else the context's)")
	c.Flags().StringVar(&c.address, "address", "127.0.0.1:0", "where to listen, on loopback; port 0 picks a free one")
	c.Flags().StringVar(&c.archive, "archive", "", "the controller's archive, to see and restore what has gone")
	c.Flags().BoolVar(&c.readOnly, "read-only", false, "show everything, and change nothing")
	c.RunE = func(*cobra.Command, []string) error { return c.run() }
	return c.Command
}

// loopbackAddress resolves no name, since that could lead anywhere.
func loopbackAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(text))
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if address, parseErr := netip.ParseAddr(host); err != nil || parseErr != nil || !address.IsLoopback() {
		return "", fmt.Errorf("--address is %q, and the page acts with your credentials, so it listens on loopback only: write it as in 127.0.0.1:8000", text)
	}
	return net.JoinHostPort(host, port), nil
}

func (c *uiCommand) run() (err error) {
	config := ui.Config{
		Namespace: c.kube.contextNamespace(), Everywhere: c.kube.allNamespaces, OnlyNamespace: *c.kube.Namespace != "", ReadOnly: c.readOnly,
		Advisor: c.kube.advisor, Resolve: c.kube.resolve, Mapper: c.kube.freshMapper, Now: c.kube.now,
	}
	address, addressErr := loopbackAddress(c.address)
	config.REST, config.Home, err = c.kube.install()
	if err := cmp.Or(addressErr, err, checkNamespace(config.Namespace)); err != nil {
		return err
	}
	if raw, err := c.kube.ToRawKubeConfigLoader().RawConfig(); err == nil {
		config.Context = cmp.Or(*c.kube.Context, raw.CurrentContext)
	}
	if c.Flags().Changed("archive") {
		if config.Archive, err = openStored(c.Context(), c.archive); err != nil {
			return err
		}
	}
	if config.Listener, err = new(net.ListenConfig).Listen(c.Context(), "tcp", address); err != nil {
		return fmt.Errorf("%w; give --address a free port, or 0 for any", err)
	}
	server, err := ui.New(c.Context(), config)
	if err != nil {
		return errors.Join(err, config.Listener.Close())
	}
	if _, err := fmt.Fprintln(c.OutOrStdout(), server.Address()); err != nil {
		return err
	}
	c.PrintErrln("Open that in a browser on this machine, and keep it to yourself: it acts as you. Interrupt this to end it.")
	return server.Run(c.Context())
}
