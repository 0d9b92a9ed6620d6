package jmes

import (
	"maps"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// bill is the arguments of a call that is yet to be paid for. The function has not checked them.
type bill []any

func (b bill) at(i int) any {
	if i < len(b) {
		return b[i]
	}
	return nil
}

func (b bill) text(i int) string {
	text, _ := b.at(i).(string)
	return text
}

// length is that of all the arguments that are text.
func (b bill) length() (sum int) {
	for i := range b {
		sum += len(b.text(i))
	}
	return sum
}

func entries(content any) int {
	list, _ := content.([]any)
	object, _ := content.(map[string]any)
	return len(list) + len(object)
}

// pay comes before each call. Functions whose cost shows only as they go pay more by themselves.
func (r *run) pay(function string, given bill) {
	first, length := given.at(0), given.length()
	switch function {
	case payOnce:
		r.Spend(given[1].(fixedCost).steps, given[1].(fixedCost).bytes)
	case payForEach:
		r.Spend(budget.Product(entries(first), given[1].(fixedCost).steps), budget.Product(entries(first), given[1].(fixedCost).bytes))
	case payFlatten:
		list, _ := first.([]any)
		for i := 0; i < len(list) && r.Spend(1, 2*budget.ItemBytes*(1+entries(list[i]))); i++ {
			continue
		}
	case payCompare, "label_match":
		r.Spend(3*r.Weigh(first).Comparing(), 0)
	case payAndCopy:
		r.Sort(budget.Weight{Values: entries(first)})
	case "type", "not_null", "to_array":
	case "length", "lookup", "starts_with", "ends_with", "compare", "equal_fold", "trim_prefix", "to_boolean", "md5", "sha1", "sha256":
		r.Read(length, 0)
	case "contains":
		r.Search(given.text(0), given.text(1))
		r.Spend(budget.Product(entries(first), 1+length/256), 0)
	case "sort":
		r.Sort(r.Weigh(first))
	case "items":
		object, _ := first.(map[string]any)
		keys := budget.Weight{Values: entries(first)}
		for key := range maps.Keys(object) {
			keys.Text += len(key)
		}
		r.Sort(keys)
		r.Spend(budget.Product(entries(first), 2+length/64), budget.Product(entries(first), budget.MapBytes))
	case "to_string":
		if _, isText := first.(string); !isText {
			r.Encode(r.Weigh(first))
		}
	case "merge", "object_from_lists", "max", "min":
		r.Spend(r.Weigh([]any(given)).Comparing(), 0)
		for _, each := range given {
			r.Spend(entries(each), budget.Product(entries(each), budget.EntryBytes))
		}
	case "join":
		r.Read(r.Weigh(given.at(1)).Text+budget.Product(entries(given.at(1)), length+budget.ItemBytes), 1)
	case "replace", "replace_all":
		limit, limited := given.at(3).(float64)
		if !limited {
			limit = -1
		}
		r.Replace(given.text(0), given.text(1), given.text(2), int(limit))
	case "split":
		r.Split(given.text(0), given.text(1), -1)
	case "trim":
		r.Spend(budget.Product(len(given.text(0)), 1+len(given.text(1)))/32, 0)
	case "parse_json":
		r.DecodeJSON(given.text(0))
	case "image_normalize", "semver_compare", "x509_decode":
		r.Spend(50+16*length, 96*length)
	default: // it passes over its arguments a few times, and builds about as much
		r.Spend(5+length/4+entries(first), 8*length+budget.ItemBytes*entries(first))
	}
}
