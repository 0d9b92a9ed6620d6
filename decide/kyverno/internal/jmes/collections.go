package jmes

import (
	"maps"
	"reflect"
	"slices"
)

func collectionFunctions() functions {
	return functions{"label_match": binary(labelMatch), "lookup": binary(lookup), "items": ternary(items), "object_from_lists": binary(objectFromLists)}
}

func labelMatch(wanted, present map[string]any) (bool, error) {
	for key, member := range wanted {
		if found, ok := present[key]; !ok || !reflect.DeepEqual(found, member) {
			return false, nil
		}
	}
	return true, nil
}

func lookup(collection, at any) (member any, err error) {
	if object, key, ok := both[map[string]any, string](collection, at); ok {
		return object[key], nil
	}
	list, index, ok := both[[]any, float64](collection, at)
	if !ok || !isWhole(index) {
		return nil, errArguments
	}
	if index >= 0 && index < float64(len(list)) {
		member = list[int(index)]
	}
	return member, nil
}

func items(collection any, keyName, valueName string) ([]any, error) {
	pairs := []any{}
	switch collection := collection.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(collection)) {
			pairs = append(pairs, map[string]any{keyName: key, valueName: collection[key]})
		}
	case []any:
		for i, item := range collection {
			pairs = append(pairs, map[string]any{keyName: float64(i), valueName: item})
		}
	default:
		return nil, errArguments
	}
	return pairs, nil
}

func objectFromLists(keys, members []any) (map[string]any, error) {
	object := map[string]any{}
	for i, key := range keys {
		text, ok := textOf(key)
		if !ok {
			return nil, errArguments
		}
		if object[text] = nil; i < len(members) {
			object[text] = members[i]
		}
	}
	return object, nil
}
