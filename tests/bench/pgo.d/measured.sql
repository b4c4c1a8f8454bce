-- What is measured: a web server's log, with other tables, data and queries.
create table page(path text primary key, section int, weight real);
create table hit(time int, path text, agent text, status int, bytes int);
create index hit_time on hit(time);
with recursive n(i) as (values (0) union all select i + 1 from n limit 4000)
insert into page select '/docs/' || (i % 40) || '/page' || i, i % 40, i / 7.0 from n;
with recursive n(i) as (values (0) union all select i + 1 from n limit 50000)
insert into hit select 1700000000 + i * 104729 % 864000,
    '/docs/' || (i * 17 % 4000 % 40) || '/page' || (i * 17 % 4000), 'agent ' || (i * i % 389),
    case when i % 23 = 0 then 404 else 200 end, i * 37 % 65536 from n;
select section, count(*), round(sum(bytes * weight)) from hit join page using (path)
where status = 200 group by section order by 2 desc, 1 limit 5;
select time / 3600, count(*), max(bytes) from hit where time > 1700100000 group by 1 order by 2, 1 limit 5;
create index hit_agent on hit(agent, status);
select agent, count(distinct path) from hit group by agent having count(*) > 20 order by 2, 1 limit 5;
delete from hit where status = 404 or bytes < 4000;
update hit set time = time + 60 where agent like '%7';
select count(*), sum(length(path)) from hit where path not in (select path from page where section < 9);
