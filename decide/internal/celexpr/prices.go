package celexpr

import (
	"strings"
	"sync"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types/ref"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// A price pays for a call. It returns nil to have the function called, or else the result.
type price func(bill) ref.Val

// priceOf returns nil for a function whose cost is not known. That is refused, so that a new release of a library brings
// in nothing unbounded.
func priceOf(function string) price { return prices()[function] }

var prices = sync.OnceValue(func() map[string]price {
	table := map[string]price{
		payForRound: func(b bill) ref.Val { b.Spend(b.limit(1), b.limit(2)); return b.at(0) },
		payForRange: payRange, payForKey: payKey, operators.Add: payAdd, "matches": payMatches, "yaml.parse": parseYAML,
		payForField: func(b bill) ref.Val {
			w := b.weighAll()
			b.Spend(20*w.Values+w.Text, 8*w.Structure()+64*w.Text)
			return b.at(0)
		},
		operators.In: payIn, "unwrapOpt": payUnwrap, "optional.unwrap": payUnwrap,
		"quantity": payQuantity, "isQuantity": payQuantity, mapInsert: payInsert, "sort": paySort, "@sortByAssociatedKeys": paySort,
		"find": payRegexp(false), "regex.extract": payRegexp(false),
		"findAll": payRegexp(true), "regex.extractAll": payRegexp(true), "regex.replace": payRegexp(true),
	}
	for names, pay := range plainPrices() {
		for name := range strings.FieldsSeq(names) {
			table[name] = func(b bill) ref.Val {
				pay(b)
				return nil
			}
		}
	}
	return table
})

// plainPrices has the functions that are always called as they are, in groups of the same cost.
func plainPrices() map[string]func(bill) {
	return map[string]func(bill){
		// The authorizer's functions are among these, as no expression can come by a value for them.
		`!_ -_ _-_ _*_ _/_ _%_ @not_strictly_false dyn type or orValue @orValue hasValue value first last
		optional.none optional.of optional.ofNonZeroValue time.truncate
		math.abs math.bitAnd math.bitNot math.bitOr math.bitShiftLeft math.bitShiftRight math.bitXor math.ceil math.floor
		math.isFinite math.isInf math.isNaN math.round math.sign math.sqrt math.trunc
		major minor patch family isGlobalUnicast isLinkLocalMulticast isLinkLocalUnicast isLoopback isUnspecified masked prefixLength
		format.byte format.date format.datetime format.dns1035Label format.dns1035LabelPrefix format.dns1123Label
		format.dns1123LabelPrefix format.dns1123Subdomain format.dns1123SubdomainPrefix format.labelValue format.qualifiedName
		format.uri format.uuid
		allowed check error errored fieldSelector group labelSelector name namespace path reason resource serviceAccount subresource`: func(bill) {},

		"size startsWith endsWith trim format.named _<_ _<=_ _>_ _>=_": func(b bill) { b.Read(b.length(), 0) },
		"bytes string base64.encode base64.decode":                     func(b bill) { b.Spend(2, 0); b.Read(b.length(), 3) },
		"md5 sha1 sha256 hash.md5 hash.sha1 hash.sha256 time.toCron":   func(b bill) { b.Spend(10, 128); b.Read(b.length(), 1) },
		"charAt substring lowerAscii upperAscii strings.quote":         func(b bill) { b.Spend(b.length()/4, 8*b.length()) },
		// Their errors quote the text, several times over.
		"bool int uint double duration timestamp ttl ToGVR toGVR": func(b bill) { b.Spend(3+b.length()/4, 0) },
		"ip isIP ip.isCanonical cidr isCIDR containsIP containsCIDR url isURL semver isSemver image isImage parseImageReference": func(b bill) {
			b.Spend(20+b.length(), 256+48*b.length())
		},
		"validate": func(b bill) { b.Spend(200+20*b.length(), 16*b.length()) },
		// With an argument, these load a time zone.
		"getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds": func(b bill) {
			b.Spend((len(b.given)-1)*(500+b.length()), 0)
		},
		`getEscapedPath getHost getHostname getPort getQuery getScheme containsDigest digest identifier registry repository tag
		add sub sign asApproximateFloat asInteger isInteger compareTo isGreaterThan isLessThan`: func(b bill) {
			w := b.weighAll()
			b.Spend(2*w.Values, 16*w.Values+3*w.Text)
		},

		"_==_ _!=_": func(b bill) {
			if entries(b.at(0)) == entries(b.at(1)) {
				b.Spend(b.comparing(b.at(0)), 0)
			}
		},
		"includes": func(b bill) { paySeek(b, b.at(0), b.at(1)) },
		"indexOf lastIndexOf": func(b bill) {
			paySeek(b, b.at(0), b.at(1))
			b.Spend(budget.Product(len(b.text(0)), len(b.text(1)))/64+b.length()/8, 4*b.length())
		},
		"contains": func(b bill) { b.Search(b.text(0), b.text(1)) },
		"replace":  func(b bill) { b.Replace(b.text(0), b.text(1), b.text(2), b.limit(3)) },
		"split":    func(b bill) { b.Split(b.text(0), b.text(1), b.limit(2)) },
		"join":     func(b bill) { b.Read(b.weigh(b.at(0)).Text+budget.Product(entries(b.at(0)), len(b.text(1))), 3) },
		"format":   payFormat,

		"lists.range": func(b bill) { b.Spend(0, budget.Product(max(0, b.limit(0)), 2*budget.ItemBytes)) },
		"slice reverse": func(b bill) {
			b.Spend(entries(b.at(0))+b.length()/4, 2*budget.ItemBytes*entries(b.at(0))+8*b.length())
		},
		"flatten": payFlatten,
		"min max sum isSorted math.@min math.@max": func(b bill) { b.Spend(b.weighAll().Comparing(), 0) },
		"distinct": func(b bill) { b.Spend(budget.Product(entries(b.at(0)), b.weigh(b.at(0)).Comparing())/2, 0) },
		"sets.contains sets.equivalent sets.intersects": func(b bill) {
			first, second := b.at(0), b.at(1)
			b.Spend(2*min(budget.Product(entries(first), b.weigh(second).Comparing()), budget.Product(entries(second), b.weigh(first).Comparing())), 0)
		},

		"json.unmarshal":           func(b bill) { b.DecodeJSON(b.text(0)) },
		"json.marshal json.encode": func(b bill) { w := b.weighAll(); b.Spend(16*w.Values, 3*w.Structure()); b.Encode(w) },
		// The lookup itself is paid for where it is made.
		"Get get List list": func(b bill) { w := b.weighAll(); b.Spend(20*w.Values+w.Text, w.Structure()+4*w.Text) },
	}
}
