# The SQL examples of the manual.  CDC_TEST_PAGES='README.md ...' picks pages.
use strict;
use warnings FATAL => 'all';

use Cdc::Docs qw(examples run_page page_ok);
use Test::More;

# A runner that overlooked faults would pass any manual.
my @results = run_page(<<'PAGE');
```sql
CREATE EXTENSION cdc_apply;
CREATE TEMP SEQUENCE s
```

1. In a list:

   ```sql
   SELECT nextval('s');
   ```
   ```output
    nextval
   ---------
          1
   ```

<!-- not run: it is not SQL -->
```sql
nonsense;
```
```output
nonsense
```

<!-- eventually -->
```sql
SELECT nextval('s');
```
```output
 nextval
---------
       4
(1 row)
```

```sql
SELECT 1 / 0;
```
```output
ERROR:  division by zero
```

```sql
SELECT 1 AS n;
```
```output
 n
---
 2
```

```sql
SELECT 1 / 0;
```

```sql
SELECT 'not reached';
```
PAGE
is( join(' ', map { "$_->{line}:$_->{passed}" } @results),
	'1:1 8:1 26:1 36:1 43:0 52:0',
	'right examples pass; a wrong output and an unannounced error fail');
ok(!eval { examples("```output\n1\n```\n"); 1 }, 'an output without its example is refused');
ok(!eval { examples("```sql\nSELECT 1;\n"); 1 }, 'an unclosed block is refused');

page_ok($_) for glob($ENV{CDC_TEST_PAGES} // 'README*.md docs/*.md');

done_testing();
