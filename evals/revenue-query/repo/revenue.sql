SELECT c.name, sum(l.quantity * l.cents) - coalesce(sum(r.cents), 0) AS revenue
FROM customers c
JOIN orders o ON o.customer_id = c.id
JOIN lines l ON l.order_id = o.id
LEFT JOIN refunds r ON r.order_id = o.id
WHERE o.cancelled_at IS NULL
GROUP BY c.name
ORDER BY revenue DESC, c.name;
