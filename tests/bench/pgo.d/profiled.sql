-- What is profiled: a shop.
create table customer(id integer primary key, name text, city text, credit real);
create table sale(id integer primary key, customer int, item text, amount int, price real);
with recursive n(x) as (select 1 union all select x + 1 from n where x < 8000)
insert into customer select x, 'customer ' || (x * 613 % 7919), 'city' || (x % 211), x * 1.5 from n;
with recursive n(x) as (select 1 union all select x + 1 from n where x < 60000)
insert into sale select x, x * 7919 % 8000 + 1, 'item' || (x * 31 % 997), x % 13, x % 500 * 0.25 from n;
create index sale_customer on sale(customer);
create index sale_item on sale(item, amount);
select city, count(*), sum(amount * price) from sale join customer on customer.id = customer
group by city order by 3 desc limit 3;
select item, max(price), avg(amount) from sale where item like 'item1%' group by item limit 3;
select count(distinct name) from customer where id in (select customer from sale where amount > 10);
update sale set amount = amount + 1 where id % 5 = 0;
delete from sale where id % 7 = 0;
select sum(length(item)), min(substr(item, 3, 4)) from sale where price between 10 and 90;
select name from customer order by credit - id % 97 desc, name limit 3;
