// Package budget bounds the work of compiling one policy, and of evaluating it on one object. It also knows what the
// work costs that several of the policies' languages have in common.
package budget

import (
	"errors"
	"math"
)

const (
	// MaxSteps bounds time. A step is work of up to about 100 ns, such as one operator or one entry of a list.
	MaxSteps = 10_000_000
	// MaxBytes bounds all that is built or looked up, whether or not it is kept.
	MaxBytes = 96 << 20
	// BytesPerStep is how much text one step reads or writes.
	BytesPerStep = 16

	stepsPerCheckpoint = 10_000
)

// The errors of a spent budget.
var (
	ErrSteps = errors.New("it passed the cost limit of 10,000,000 steps")
	ErrBytes = errors.New("it passed the cost limit of 96 MiB")
)

// Budget is shared by all of an evaluation's context, variables and conditions. The zero Budget is a full one. It is
// not safe for concurrent use.
//
// Once it is spent, whatever takes a Budget does no more work, and its result means nothing. So whoever made the Budget
// must end by looking at Err.
type Budget struct {
	// Checkpoint, if not nil, is told the bytes so far after about each millisecond of work. It may block. Its error
	// ends the evaluation.
	Checkpoint func(bytes int) error

	steps, bytes, checked int
	err                   error
	patterns              map[string]*Pattern
}

// Spend comes before the work that it pays for, which must not be done if it reports false. Building bytes takes steps
// too, which Spend adds.
func (b *Budget) Spend(steps, bytes int) bool {
	return b.spend(steps+bytes/(4*BytesPerStep), bytes, false)
}

// Hold pays for the memory of a value that other evaluations share.
func (b *Budget) Hold(bytes int) bool { return b.spend(0, bytes, true) }

func (b *Budget) spend(steps, bytes int, check bool) bool {
	switch {
	case b.err != nil:
	case bytes < 0 || bytes > MaxBytes-b.bytes:
		b.err = ErrBytes
	case steps < 0 || steps > MaxSteps-b.steps:
		b.err = ErrSteps
	default:
		b.steps, b.bytes = b.steps+steps, b.bytes+bytes
		if b.Checkpoint != nil && (check || b.steps-b.checked >= stepsPerCheckpoint) {
			b.checked, b.err = b.steps, b.Checkpoint(b.bytes)
		}
	}
	return b.err == nil
}

// Err returns the error that ended the budget, if any. No default or fallback in a policy may hide it.
func (b *Budget) Err() error { return b.err }

// Bytes returns how many have been spent.
func (b *Budget) Bytes() int { return b.bytes }

// Product multiplies sizes, and gives what no budget can pay for in place of an overflow.
func Product(a, b int) int {
	const vast = math.MaxInt >> 12
	if a > 0 && b > vast/a {
		return vast
	}
	return a * b
}
