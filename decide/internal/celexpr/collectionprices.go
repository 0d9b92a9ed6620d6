package celexpr

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// payRange is for a map, whose keys a loop may copy before its first round.
func payRange(b bill) ref.Val {
	if _, isMap := b.at(0).(traits.Mapper); isMap {
		b.Spend(entries(b.at(0)), 0)
	}
	return b.at(0)
}

// payKey refuses what no map can have as a key, some of which Go cannot even hash.
func payKey(b bill) ref.Val {
	switch key := b.at(0).(type) {
	case types.String, types.Int, types.Uint, types.Double, types.Bool, types.Timestamp, types.Duration, types.Null:
		b.Read(b.length(), 0)
		return key
	default:
		return types.NoSuchOverloadErr()
	}
}

// payInsert is for the map that a loop builds. Into any other the library would insert by copying it, key by key.
func payInsert(b bill) ref.Val {
	if _, grows := b.at(0).(traits.MutableMapper); !grows {
		return types.NoSuchOverloadErr()
	}
	if len(b.given) == 3 {
		b.given = b.given[1:2]
		if b.Spend(5, budget.EntryBytes); types.IsError(payKey(b)) {
			return types.NoSuchOverloadErr()
		}
		return nil
	}
	b.Spend(b.comparing(b.at(1)), budget.EntryBytes*entries(b.at(1)))
	return nil
}

// paySort checks its keys, which the library takes on trust.
func paySort(b bill) ref.Val {
	keys, ok := b.given[len(b.given)-1].(traits.Lister)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	b.Sort(b.weigh(keys))
	return nil
}

func paySeek(b bill, list, sought ref.Val) {
	b.Spend(budget.Product(max(1, entries(list)), b.comparing(sought)), 0)
}

func payIn(b bill) ref.Val {
	if _, isMap := b.at(1).(traits.Mapper); !isMap {
		paySeek(b, b.at(1), b.at(0))
	} else if types.IsError(payKey(b)) {
		return types.False
	}
	return nil
}

func payUnwrap(b bill) ref.Val {
	list, _ := b.at(0).(traits.Lister)
	for i := 0; list != nil && i < entries(list) && b.Spend(2, 2*budget.ItemBytes); i++ {
		if _, ok := list.Get(types.Int(i)).(*types.Optional); !ok {
			return types.NoSuchOverloadErr()
		}
	}
	return nil
}

// payAdd joins lists itself. The library would only link them, and each later read would walk the links unpaid.
func payAdd(b bill) ref.Val {
	first, firstIsList := b.at(0).(traits.Lister)
	second, secondIsList := b.at(1).(traits.Lister)
	if _, grows := first.(traits.MutableLister); grows || !firstIsList || !secondIsList {
		b.Spend(entries(b.at(1)), b.length()+budget.ItemBytes*entries(b.at(1)))
		return nil
	}
	size := entries(first) + entries(second)
	if !b.Spend(size, budget.ItemBytes*size) {
		return nil
	}
	joined := make([]ref.Val, 0, size)
	for _, list := range []traits.Lister{first, second} {
		for i := range entries(list) {
			joined = append(joined, list.Get(types.Int(i)))
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, joined)
}

// payFlatten counts each entry once for every level at which it is copied.
func payFlatten(b bill) {
	var walk func(list traits.Lister, level int)
	walk = func(list traits.Lister, level int) {
		for i := 0; i < entries(list) && b.Spend(2, level*budget.ItemBytes); i++ {
			if inner, ok := list.Get(types.Int(i)).(traits.Lister); ok && level <= max(1, b.limit(1)) {
				walk(inner, level+1)
			}
		}
	}
	if list, ok := b.at(0).(traits.Lister); ok {
		walk(list, 1)
	}
}
