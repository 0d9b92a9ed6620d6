package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
)

// format is the value of -o.
type format struct {
	name    string
	allowed []string
}

func addFormat(command *cobra.Command, allowed ...string) *format {
	f := &format{allowed: allowed}
	command.Flags().VarP(f, "output", "o", "print "+strings.Join(allowed, " or "))
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag is there
	return f
}

func (f *format) String() string { return f.name }

func (f *format) Type() string { return "format" }

func (f *format) Set(text string) error {
	if f.name = strings.ToLower(text); !slices.Contains(f.allowed, f.name) {
		return fmt.Errorf("write %s", strings.Join(f.allowed, " or "))
	}
	return nil
}

func (f *format) forPeople() bool { return f.name == "" || f.wide() }

func (f *format) wide() bool { return f.name == "wide" }

func encode[T any](f *format, value T) ([]byte, error) {
	if f.name == "yaml" {
		return yaml.Marshal(value)
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	return append(encoded, '\n'), err
}

func printValue[T any](out io.Writer, f *format, value T) error {
	encoded, err := encode(f, value)
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}

// printList prints a struct, which must not be empty, with the field "items" added. It holds one item at a time.
func printList[H, T any](to io.Writer, f *format, head H, items iter.Seq[T]) error {
	encoded, err := encode(f, head)
	if err != nil {
		return err
	}
	start, separator, end, none := "items:", "\n", "\n", " []\n"
	if f.name == "json" {
		encoded, start, separator, end, none = bytes.TrimSuffix(encoded, []byte("\n}\n")), ",\n  \"items\": [", ",\n", "\n  ]\n}\n", "]\n}\n"
	}
	out, before := bufio.NewWriter(to), "\n" // out keeps its first error for Flush
	_, _ = out.WriteString(string(encoded) + start)
	for item := range items {
		if f.name == "json" {
			encoded, err = json.MarshalIndent(item, "    ", "  ")
			before += "    "
		} else {
			encoded, err = yaml.Marshal([]T{item})
		}
		if err != nil {
			return err
		}
		_, _ = out.WriteString(before + strings.TrimSuffix(string(encoded), "\n"))
		before, none = separator, end
	}
	_, _ = out.WriteString(none)
	return out.Flush()
}

// page is text for a terminal. Whatever is put into it is escaped, so that names and messages cannot steer that.
type page struct {
	table *tabwriter.Writer
	out   *bufio.Writer // it keeps its first error for flush
}

func newPage(to io.Writer) page {
	out := bufio.NewWriter(to)
	return page{tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), out}
}

// row lines its cells up with those of the rows next to it.
func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = decide.Printable(cell)
	}
	_, _ = io.WriteString(p.table, strings.Join(cells, "\t")+"\n")
}

func (p page) line(format string, values ...any) { p.row(fmt.Sprintf(format, values...)) }

// section prints nothing if there are no lines.
func (p page) section(title string, lines []string) {
	if len(lines) > 0 {
		p.row()
		p.row(title)
	}
	for _, line := range lines {
		p.row("  " + line)
	}
}

func (p page) flush() error {
	_ = p.table.Flush()
	return p.out.Flush()
}

// printNotes writes to standard error, and each note once.
func printNotes(command *cobra.Command, notes []string) {
	for i, note := range notes {
		if slices.Index(notes, note) == i {
			command.PrintErrln("Note:", decide.Printable(note))
		}
	}
}

// counted writes a number with its noun.
func counted(count int, one, many string) string {
	if count == 1 {
		return "1 " + one
	}
	return fmt.Sprint(count, " ", many)
}
